#include "compiler/lower/planner/assemble.h"

#include <llvm/ADT/STLFunctionalExtras.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "compiler/lower/planner/round_trip.h"
#include "compiler/lower/sequences/packing.h"

namespace tpusim::compiler {
namespace {

constexpr int kUnused = -1;

/// The pieces that one vreg supplies with one lane movement, for one range of lanes.
struct Group {
  Piece shared;
  /// For each sublane of the result, the sublane that it takes.
  std::vector<int> sublanes;

  /// Whether the group fills only sublanes in `[first, end)`, each from the source sublane `shift`
  /// below it.
  bool shifts(int shift, int first, int end) const {
    const int count = static_cast<int>(sublanes.size());
    for (int s = 0; s < count; ++s) {
      if (sublanes[s] == kUnused) continue;
      if (s < first || s >= end || (sublanes[s] + shift + count) % count != s) return false;
    }
    return true;
  }
};

using Groups = std::vector<Group>;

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

Groups groupsOf(std::span<const Piece> words, int sublanes) {
  Groups groups;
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

/// Selects `over` in the sublanes that `is_used` names and the lanes of `piece`, and `under`
/// everywhere else.
Operand overlay(Emitter& emitter, Operand under, Operand over, const Piece& piece,
                llvm::function_ref<bool(int)> is_used) {
  if (!under) return over;
  std::vector<Rectangle> covered;
  for (int s = 0; s < emitter.chip().sublanes; ++s) {
    if (is_used(s)) covered.push_back({s, s + 1, piece.first_lane, piece.end_lane});
  }
  return emitter.select(emitter.maskOf(32, covered), over, under);
}

bool isRenaming(const Groups& groups) {
  return std::ranges::all_of(groups, [&](const Group& group) {
    return group.shared.source == groups[0].shared.source && group.shared.move == LaneMove() &&
           group.shifts(0, 0, static_cast<int>(group.sublanes.size()));
  });
}

Operand inRegisters(Emitter& emitter, const Groups& groups) {
  if (groups.size() == 2) {
    if (const std::optional<Operand> both = combineHalves(emitter, groups[0], groups[1]))
      return *both;
  }
  Operand result;
  for (const Group& group : groups) {
    result =
        overlay(emitter, result, moveSublanes(emitter, moveLanes(emitter, group.shared), group),
                group.shared, [&](int s) { return group.sublanes[s] != kUnused; });
  }
  return result;
}

/// The part of a result vreg in one range of lanes. One round trip through VMEM can fetch all of
/// it.
struct Layer {
  Piece lanes;
  Picks picks;
};

std::vector<Layer> layersOf(Emitter& emitter, const Groups& groups) {
  std::vector<Layer> layers;
  for (const Group& group : groups) {
    const Piece lanes{.first_lane = group.shared.first_lane, .end_lane = group.shared.end_lane};
    auto layer = std::ranges::find(layers, lanes, &Layer::lanes);
    if (layer == layers.end()) layer = layers.insert(layer, {lanes, Picks(group.sublanes.size())});
    const Operand moved = moveLanes(emitter, group.shared);
    for (size_t s = 0; s < group.sublanes.size(); ++s) {
      if (group.sublanes[s] != kUnused) layer->picks[s] = {moved, group.sublanes[s]};
    }
  }
  return layers;
}

/// Builds one vreg. `join` is called only with pieces of whole words that really have to move.
Operand assembleOne(Emitter& emitter, int bits, std::span<const Piece> pieces,
                    llvm::function_ref<Operand(const Groups&)> join) {
  const int sublanes = emitter.chip().sublanes;
  const auto ofWords = [&](std::span<const Piece> words) {
    const Groups groups = groupsOf(words, sublanes);
    if (groups.empty()) return imm(0);
    return isRenaming(groups) ? groups[0].shared.source : join(groups);
  };
  const int packing = 32 / bits;
  if (const auto words = inWords(pieces, packing)) return ofWords(*words);

  const Format codes = isa::integerFormat(bits, false);
  std::vector<std::vector<Piece>> unpacked(packing);
  for (Piece piece : pieces) {
    const int part = piece.strip / sublanes;
    piece.source = unpack(emitter, asWords(emitter, piece.source), piece.source_strip / sublanes,
                          codes, Format::kU32);
    piece.strip %= sublanes;
    piece.source_strip %= sublanes;
    unpacked[part].push_back(piece);
  }
  std::vector<Operand> parts;
  parts.reserve(packing);
  for (const std::vector<Piece>& part : unpacked) parts.push_back(ofWords(part));
  return pack(emitter, parts, Format::kU32, codes);
}

class Assembler {
 public:
  Assembler(Emitter& emitter, int bits, std::span<const std::vector<Piece>> vregs)
      : e_(emitter), bits_(bits), vregs_(vregs) {}

  /// The cost of the method in registers is measured by emitting it. If the round trip through VMEM
  /// is cheaper, those instructions stay unused, and are removed as dead code.
  std::vector<Operand> run() {
    double in_registers = 0;
    std::vector<Layer> movable;
    std::vector<Operand> results = each([&](const Groups& groups) {
      const std::vector<Layer> layers = layersForVmem(groups);
      movable.insert(movable.end(), layers.begin(), layers.end());
      const size_t mark = e_.mark();
      const Operand result = inRegisters(e_, groups);
      // Either way a select joins each layer to the one before.
      if (!layers.empty())
        in_registers += e_.costSince(mark) -
                        static_cast<double>(layers.size() - 1) * e_.costOf(isa::Slot::kVector);
      return result;
    });
    if (movable.empty()) return results;

    const auto [cost, pitch] = cheapestPitch(movable);
    if (e_.method == MoveMethod::kCheapest &&
        cost + e_.chip().latency[isa::TimingClass::kStore] >= in_registers)
      return results;
    RoundTrip trip(e_, pitch, /*is_trial=*/false);
    return each([&](const Groups& groups) {
      Operand result;
      for (const Layer& layer : layersForVmem(groups))
        result = overlay(e_, result, trip.fetch(layer.picks), layer.lanes,
                         [&](int s) { return layer.picks[s].has_value(); });
      return result ? result : inRegisters(e_, groups);
    });
  }

 private:
  std::vector<Operand> each(llvm::function_ref<Operand(const Groups&)> join) const {
    std::vector<Operand> results;
    results.reserve(vregs_.size());
    for (const std::vector<Piece>& pieces : vregs_)
      results.push_back(assembleOne(e_, bits_, pieces, join));
    return results;
  }

  /// The layers for a round trip through VMEM. Empty if the vreg should be built in registers, as
  /// is always best with at most two sources.
  std::vector<Layer> layersForVmem(const Groups& groups) const {
    if (e_.method == MoveMethod::kInRegisters ||
        (e_.method == MoveMethod::kCheapest && groups.size() <= 2))
      return {};
    std::vector<Layer> layers = layersOf(e_, groups);
    if (e_.method == MoveMethod::kCheapest && groups.size() <= 2 * layers.size()) layers.clear();
    return layers;
  }

  std::pair<double, int> cheapestPitch(std::span<const Layer> layers) const {
    std::pair<double, int> best{std::numeric_limits<double>::infinity(), 0};
    for (const int gap : {0, 1, 2, 4}) {
      RoundTrip trial(e_, e_.chip().sublanes + gap, /*is_trial=*/true);
      for (const Layer& layer : layers) trial.fetch(layer.picks);
      best = std::min(best, {trial.cost(), e_.chip().sublanes + gap});
    }
    return best;
  }

  Emitter& e_;
  int bits_;
  std::span<const std::vector<Piece>> vregs_;
};

}  // namespace

std::vector<Operand> assemble(Emitter& emitter, int bits,
                              std::span<const std::vector<Piece>> vregs) {
  return Assembler(emitter, bits, vregs).run();
}

Operand asWords(Emitter& emitter, Operand operand) {
  return operand.kind == Kind::kMask ? emitter.select(operand, isa::kAllOnes, imm(0)) : operand;
}

Operand asMask(Emitter& emitter, Operand words) {
  return words.kind == Kind::kVector ? emitter.compute(Opcode::kMMov, {words}) : words;
}

}  // namespace tpusim::compiler
