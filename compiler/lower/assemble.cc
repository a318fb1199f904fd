#include "compiler/lower/assemble.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "compiler/lower/packing.h"

namespace tpusim::compiler {
namespace {

constexpr int kUnused = -1;

/// The pieces that one vreg supplies with one lane movement, for one range of lanes.
struct Group {
  Piece shared;
  /// For each sublane of the result, the sublane that it takes.
  std::vector<int> sublanes;

  /// Whether it fills nothing outside `[first, end)`, and each sublane takes the one `shift` below.
  bool shifts(int shift, int first, int end) const {
    const int count = static_cast<int>(sublanes.size());
    for (int s = 0; s < count; ++s) {
      if (sublanes[s] == kUnused) continue;
      if (s < first || s >= end || (sublanes[s] + shift + count) % count != s) return false;
    }
    return true;
  }
};

/// The same pieces in whole words, if no element has to leave its slot or its neighbours.
std::optional<std::vector<Piece>> inWords(std::span<const Piece> pieces, int packing) {
  std::vector<Piece> words;
  for (Piece piece : pieces) {
    if (piece.strip % packing != piece.source_strip % packing) return std::nullopt;
    piece.strip /= packing;
    piece.source_strip /= packing;
    bool known = false;
    for (auto other = words.rbegin(); other != words.rend() && other->strip == piece.strip;
         ++other) {
      if (other->first_lane >= piece.end_lane || piece.first_lane >= other->end_lane) continue;
      if (*other != piece) return std::nullopt;
      known = true;
    }
    if (!known) words.push_back(piece);
  }
  return words;
}

std::vector<Group> groupsOf(std::span<const Piece> words, int sublanes) {
  std::vector<Group> groups;
  for (const Piece& piece : words) {
    Piece shared = piece;
    shared.strip = shared.source_strip = 0;
    auto group = std::ranges::find(groups, shared, &Group::shared);
    if (group == groups.end())
      group = groups.insert(group, {shared, std::vector<int>(sublanes, kUnused)});
    group->sublanes[piece.strip] = piece.source_strip;
  }
  return groups;
}

/// Lanes move first, because neighbouring results then share the XLU's work.
Operand moveLanes(Emitter& emitter, const Piece& piece) {
  const Operand words = asWords(emitter, piece.source);
  if (piece.move == LaneMove()) return words;
  return emitter.compute(piece.move.broadcasts ? Opcode::kVBcastLane : Opcode::kVRotLane,
                         {words, imm(piece.move.lanes)});
}

Operand moveSublanes(Emitter& emitter, Operand vreg, const Group& group) {
  const int count = static_cast<int>(group.sublanes.size());
  for (int shift = 0; shift < count; ++shift) {
    if (group.shifts(shift, 0, count))
      return shift == 0 ? vreg : emitter.compute(Opcode::kVRotSublane, {vreg, imm(shift)});
  }
  // Unused sublanes repeat a used one, so that every broadcast of a row is the same instruction.
  std::vector<int> sources = group.sublanes;
  std::ranges::replace(sources, kUnused, std::ranges::max(sources));
  return permuteSublanes(emitter, vreg, sources);
}

std::optional<Operand> combineHalves(Emitter& emitter, const Group& low, const Group& high) {
  const int count = static_cast<int>(low.sublanes.size());
  const int half = count / 2;
  for (const int taken : {0, half}) {
    if (!low.shifts(-taken, 0, half) || !high.shifts(half - taken, half, count)) continue;
    return emitter.compute(taken == 0 ? Opcode::kVCombineLow : Opcode::kVCombineHigh,
                           {moveLanes(emitter, low.shared), moveLanes(emitter, high.shared)});
  }
  return std::nullopt;
}

Operand assembleWords(Emitter& emitter, std::span<const Piece> words) {
  const int sublanes = emitter.chip().sublanes;
  const std::vector<Group> groups = groupsOf(words, sublanes);
  if (groups.empty()) return imm(0);
  const auto staysPut = [&](const Group& group) {
    return group.shared.source == groups[0].shared.source && group.shared.move == LaneMove() &&
           group.shifts(0, 0, sublanes);
  };
  if (std::ranges::all_of(groups, staysPut)) return groups[0].shared.source;

  std::optional<Operand> result =
      groups.size() == 2 ? combineHalves(emitter, groups[0], groups[1]) : std::nullopt;
  if (!result) {
    for (const Group& group : groups) {
      const Operand moved = moveSublanes(emitter, moveLanes(emitter, group.shared), group);
      std::vector<Rectangle> covered;
      for (int s = 0; result && s < sublanes; ++s) {
        if (group.sublanes[s] != kUnused)
          covered.push_back({s, s + 1, group.shared.first_lane, group.shared.end_lane});
      }
      result = result ? emitter.select(emitter.maskOf(32, covered), moved, *result) : moved;
    }
  }
  return result.value_or(imm(0));
}

}  // namespace

Operand asWords(Emitter& emitter, Operand operand) {
  return operand.kind == Kind::kMask ? emitter.select(operand, isa::kAllOnes, imm(0)) : operand;
}

Operand asMask(Emitter& emitter, Operand words) {
  return words.kind == Kind::kVector ? emitter.compute(Opcode::kMMov, {words}) : words;
}

Operand assemble(Emitter& emitter, int bits, std::span<const Piece> pieces) {
  const int packing = 32 / bits;
  if (const auto words = inWords(pieces, packing)) return assembleWords(emitter, *words);

  // Elements change slots: unpack them to a word each, assemble those, and pack again.
  const int sublanes = emitter.chip().sublanes;
  const Format codes = isa::integerFormat(bits, false);
  std::vector<std::vector<Piece>> unpacked(packing);
  for (Piece piece : pieces) {
    const int part = piece.strip / sublanes;
    piece.source =
        unpack(emitter, piece.source, piece.source_strip / sublanes, codes, Format::kU32);
    piece.strip %= sublanes;
    piece.source_strip %= sublanes;
    unpacked[part].push_back(piece);
  }
  std::vector<Operand> parts;
  parts.reserve(packing);
  for (const std::vector<Piece>& part : unpacked) parts.push_back(assembleWords(emitter, part));
  return pack(emitter, parts, Format::kU32, codes);
}

}  // namespace tpusim::compiler
