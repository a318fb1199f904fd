#include "compiler/layout/layout.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringRef.h>
#include <llvm/Support/Regex.h>

#include <span>

namespace tpusim::compiler {
namespace {

/// A coordinate has its column in the low half of a word, and its row in the high half.
constexpr int kRowShift = 16;
constexpr uint32_t kLaneMask = (1 << kLaneBits) - 1;

Pair decode(uint32_t coordinate) {
  return {static_cast<int>(coordinate >> kRowShift),
          static_cast<int>(coordinate % (1 << kRowShift))};
}

int log2Of(int power) { return std::countr_zero(static_cast<unsigned>(power)); }

std::string basesText(std::span<const uint32_t> bases) {
  std::vector<std::string> texts;
  for (const uint32_t basis : bases) {
    std::vector<std::string> terms;
    for (int bit = 31; bit >= 0; --bit) {
      if (basis >> bit & 1)
        terms.push_back(fmt::format("{}{}", bit >= kRowShift ? 'r' : 'c', bit % kRowShift));
    }
    texts.push_back(terms.empty() ? "0" : fmt::format("{}", fmt::join(terms, "^")));
  }
  return fmt::format("{}", fmt::join(texts, ","));
}

bool parseBases(llvm::StringRef text, LinearMap::Bases& bases) {
  for (llvm::StringRef item; std::tie(item, text) = text.split(','), !item.empty();) {
    uint32_t& basis = bases.emplace_back(0);
    for (llvm::StringRef term;
         item != "0" && (std::tie(term, item) = item.split('^'), !term.empty());) {
      const bool is_row = term.consume_front("r");
      unsigned bit = 0;
      if ((!is_row && !term.consume_front("c")) || term.getAsInteger(10, bit) || bit >= kRowShift)
        return false;
      basis ^= 1U << (bit + (is_row ? kRowShift : 0));
    }
    if (basis & kLaneMask) return false;
  }
  return true;
}

}  // namespace

Layout Layout::tiled(int bits, int sublanes, int tile_rows, Pair axes) {
  LinearMap::Bases bases;
  for (int bit = 0; bit < kLaneBits; ++bit) bases.push_back(1U << bit);
  const int row_bits = log2Of(tile_rows);
  for (int bit = 0; bit < log2Of(sublanes * 32 / bits); ++bit) {
    bases.push_back(1U << (bit < row_bits ? kRowShift + bit : kLaneBits + bit - row_bits));
  }
  return {bits, axes, {0, 0}, LinearMap(bases)};
}

Pair Layout::uprightAxes(const Shape& shape) {
  const auto named = [&](int64_t axis) {
    return axis >= 0 && shape[axis] > 1 ? static_cast<int>(axis) : kNoAxis;
  };
  return {named(std::ssize(shape) - 2), named(std::ssize(shape) - 1)};
}

int Layout::strips() const { return 1 << (map.bases().size() - kLaneBits); }

int Layout::window(Direction direction) const { return decode(map.reach())[direction] + 1; }

bool Layout::isReplicated(Direction direction) const {
  return (map.freeBits() & (direction == kColumns ? kLaneMask : ~kLaneMask)) != 0;
}

Pair Layout::coordinateOf(int strip) const { return decode(map(strip << kLaneBits)); }

uint32_t Layout::encode(Pair coordinate) {
  return coordinate[kRows] << kRowShift | coordinate[kColumns];
}

Layout Layout::fittedTo(const Shape& shape) const {
  Layout fitted = *this;
  for (const Direction direction : {kRows, kColumns}) {
    if (axes[direction] != kNoAxis && shape[axes[direction]] == 1) fitted.axes[direction] = kNoAxis;
    fitted.offsets[direction] %= window(direction);
  }
  return fitted;
}

Layout Layout::replicated(Direction direction) const {
  LinearMap::Bases bases = map.bases();
  const auto lanes_end = bases.begin() + kLaneBits;
  direction == kColumns ? std::fill(bases.begin(), lanes_end, 0)
                        : std::fill(lanes_end, bases.end(), 0);
  Layout result{bits, axes, offsets, LinearMap(bases)};
  result.axes[direction] = kNoAxis;
  result.offsets[direction] = 0;
  return result;
}

Layout Layout::resized(int new_bits, int tile_rows) const {
  const int new_strips = sublanes() * 32 / new_bits;
  const bool one_tile = isReplicated(kRows) || isReplicated(kColumns);
  Layout result =
      tiled(new_bits, sublanes(), one_tile ? new_strips : std::min(tile_rows, new_strips), axes);
  for (const Direction direction : {kRows, kColumns}) {
    result.offsets[direction] = offsets[direction] % result.window(direction);
    if (isReplicated(direction)) result = result.replicated(direction);
  }
  return result;
}

std::string Layout::str() const {
  const std::span<const uint32_t> strip_bases =
      std::span(map.bases().data(), map.bases().size()).subspan(kLaneBits);
  const auto axis = [&](Direction direction) {
    return axes[direction] == kNoAxis ? "_" : std::to_string(axes[direction]);
  };
  return fmt::format(
      "axes({},{}) offsets({}) slot({}) sublane({}) lane({})", axis(kRows), axis(kColumns),
      fmt::join(offsets, ","), basesText(strip_bases.first(log2Of(32 / bits))),
      basesText(strip_bases.subspan(log2Of(32 / bits))), isReplicated(kColumns) ? "0" : "c0..c6");
}

std::optional<Layout> Layout::parse(std::string_view text) {
  static const llvm::Regex kSyntax(
      R"(^axes\(([0-9]+|_),([0-9]+|_)\) offsets\(([0-9]+),([0-9]+)\) slot\(([^)]*)\) sublane\(([^)]*)\) lane\((0|c0\.\.c6)\)$)");
  llvm::SmallVector<llvm::StringRef, 8> parts;
  if (!kSyntax.match(text, &parts)) return std::nullopt;

  LinearMap::Bases bases;
  for (int bit = 0; bit < kLaneBits; ++bit) bases.push_back(parts[7] == "0" ? 0 : 1U << bit);
  if (!parseBases(parts[5], bases) || bases.size() > kLaneBits + 4) return std::nullopt;
  Layout layout{.bits = 32 >> (bases.size() - kLaneBits)};
  if (!parseBases(parts[6], bases) || bases.size() > kLaneBits + 8) return std::nullopt;
  layout.map = LinearMap(bases);

  bool sound = layout.map.rank() == std::popcount(layout.map.reach());
  for (const Direction direction : {kRows, kColumns}) {
    if (parts[1 + direction].getAsInteger(10, layout.axes[direction]))
      layout.axes[direction] = kNoAxis;
    sound = sound && !parts[3 + direction].getAsInteger(10, layout.offsets[direction]) &&
            layout.offsets[direction] < layout.window(direction) &&
            std::has_single_bit(static_cast<unsigned>(layout.window(direction))) &&
            (!layout.isReplicated(direction) || layout.axes[direction] == kNoAxis);
  }
  sound = sound && (layout.axes[kRows] != layout.axes[kColumns] || layout.axes[kRows] == kNoAxis);
  return sound ? std::optional(layout) : std::nullopt;
}

}  // namespace tpusim::compiler
