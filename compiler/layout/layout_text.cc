// Prints and parses layouts, in our full notation and in Mosaic's brief one.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/ADT/StringRef.h>
#include <llvm/Support/Regex.h>

#include <span>
#include <utility>

#include "compiler/layout/layout.h"

namespace tpusim::compiler {
namespace {

constexpr int kRowShift = LinearMap::kFieldBits;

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
    if (basis % (1 << kLaneBits) != 0) return false;
  }
  return true;
}

}  // namespace

std::string Layout::str() const {
  const std::span<const uint32_t> strip_bases =
      std::span(map.bases().data(), map.bases().size()).subspan(kLaneBits);
  const auto axis = [&](Direction direction) {
    return axes[direction] == kNoAxis ? "_" : std::to_string(axes[direction]);
  };
  return fmt::format(
      "axes({},{}) offsets({}) slot({}) sublane({}) lane({})", axis(kRows), axis(kColumns),
      fmt::join(offsets, ","), basesText(strip_bases.first(slotBits())),
      basesText(strip_bases.subspan(slotBits())), isReplicated(kColumns) ? "0" : "c0..c6");
}

static std::optional<Layout> parseAnew(std::string_view text) {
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

  bool sound = layout.map.isSurjective();
  for (const Direction direction : {kRows, kColumns}) {
    if (parts[1 + direction].getAsInteger(10, layout.axes[direction]))
      layout.axes[direction] = kNoAxis;
    sound = sound && !parts[3 + direction].getAsInteger(10, layout.offsets[direction]) &&
            layout.offsets[direction] < layout.window(direction) &&
            (!layout.isReplicated(direction) || layout.axes[direction] == kNoAxis);
  }
  sound = sound && (layout.axes[kRows] != layout.axes[kColumns] || layout.axes[kRows] == kNoAxis);
  return sound ? std::optional(layout) : std::nullopt;
}

/// The results are cached, because every vector of a kernel has its layout as text and few of the
/// texts differ.
std::optional<Layout> Layout::parse(std::string_view text) {
  constexpr unsigned kMostRemembered = 4096;
  thread_local llvm::StringMap<std::optional<Layout>> known;
  if (known.size() == kMostRemembered) known.clear();
  const auto [entry, is_new] = known.try_emplace(text);
  if (is_new) entry->second = parseAnew(text);
  return entry->second;
}

std::string Layout::brief(const Shape& shape) const {
  const bool replicates_rows = isReplicated(kRows);
  if (!isRegular()) return str();
  const auto offset = [&](Direction direction) {
    return isReplicated(direction) ? "*" : std::to_string(offsets[direction]);
  };
  const bool is_upright = axes == uprightAxes(shape);
  const Pair swapped = {axes[kColumns], axes[kRows]};
  if (!is_upright && swapped != uprightAxes(shape)) return str();
  return fmt::format("{{{},{}}},({},128){}", offset(kRows), offset(kColumns),
                     replicates_rows ? strips() : window(kRows), is_upright ? "" : ",T");
}

std::optional<Layout> Layout::parseBrief(std::string_view text, int bits, int sublanes,
                                         const Shape& shape) {
  static const llvm::Regex kSyntax(
      R"(^(\{([0-9]{1,5}|\*),([0-9]{1,5}|\*)\},)?\(([0-9]{1,3}),128\)(,T)?$)");
  llvm::SmallVector<llvm::StringRef, 6> parts;
  unsigned rows = 0;
  if (!kSyntax.match(text, &parts) || parts[4].getAsInteger(10, rows) ||
      !std::has_single_bit(rows) || std::cmp_greater(rows, sublanes * 32 / bits))
    return std::nullopt;
  Pair axes = uprightAxes(shape);
  if (!parts[5].empty()) std::swap(axes[kRows], axes[kColumns]);
  const bool replicates = parts[2] == "*" || parts[3] == "*";
  Layout layout = replicates ? native(bits, sublanes, axes)
                             : tiled(bits, sublanes, static_cast<int>(rows), axes);
  for (const Direction direction : {kRows, kColumns}) {
    const llvm::StringRef offset = parts[2 + direction];
    if (offset == "*") {
      if (axes[direction] != kNoAxis) return std::nullopt;
      layout = layout.replicated(direction);
    } else if (!offset.empty() && (offset.getAsInteger(10, layout.offsets[direction]) ||
                                   layout.offsets[direction] >= layout.window(direction))) {
      return std::nullopt;
    }
  }
  return layout;
}

}  // namespace tpusim::compiler
