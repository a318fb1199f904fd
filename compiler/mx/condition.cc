#include "compiler/mx/condition.h"

#include <llvm/ADT/StringRef.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "isa/error.h"

namespace tpusim::mx {
namespace {

/// The highest code c for which 6 * 2^(c - 127) is finite.
constexpr int kHighestCode = 252;
/// The lowest code c for which 0.5 * 2^(c - 127) is a normal number.
constexpr int kLowestNormalCode = 2;
constexpr unsigned kLargestProduct = 36;
constexpr int kHalf = 1;
constexpr int kSix = 7;

/// Pairs of elements, for some of the leaves. The others hold +0.
struct Product {
  int leaf;
  int a;
  int b;
};
using Products = std::vector<Product>;

/// Candidates for a counterexample. For any pair of codes that breaks the condition, at least one
/// of them gives different results in the two forms. Those that change a value come before the one
/// that may change only the sign of a zero.
std::vector<Products> suspectsFor(const std::vector<int>& larger_child, int outsider,
                                  int exponent) {
  // The fewest products that overflow the child, and one outside it that brings the total back.
  Products overflowing{{outsider, kMinus | kSix, kSix}};
  for (double sum = 0; const int leaf : larger_child) {
    if (sum >= 0x1p128) break;
    overflowing.push_back({leaf, kSix, kSix});
    sum += std::ldexp(kLargestProduct, exponent);
  }
  const int first = larger_child.front();
  return {{{first, kSix, 0}},  // An element that overflows, times zero.
          {{first, 0, kSix}},
          {{first, kHalf, kHalf}, {outsider, kHalf, kHalf}},  // Products that underflow.
          {{first, kHalf, kSix}},                             // An element that flushes.
          {{first, kSix, kHalf}},
          overflowing,
          {{first, kMinus | kHalf, kHalf}}};
}

}  // namespace

CodeRange CodeRange::parse(std::string_view text, std::string_view name) {
  auto [low, high] = llvm::StringRef(text).split(':');
  if (low.size() == text.size()) high = low;
  CodeRange range;
  if (low.getAsInteger(10, range.low) || high.getAsInteger(10, range.high) ||
      range.low > range.high || !CodeRange().contains(range)) {
    badInput("{} must be a code from 0 to 255, or a rising range of them such as 120:134, not '{}'",
             name, text);
  }
  return range;
}

Condition Condition::forBlocks(int larger_child, Underflow underflow) {
  const bool flushes = underflow == Underflow::kFlushToZero;
  const CodeRange each{flushes ? kLowestNormalCode : 0, kHighestCode};
  // With E the sum of the two exponents, a node is a multiple of 2^(E - 2), and each but the root
  // is at most 36 * larger_child * 2^E.
  const int lowest = (flushes ? -126 : -149) + 2;
  const int highest = 128 - std::bit_width(kLargestProduct * larger_child);
  return {each, each, {lowest + 2 * kScaleBias, highest + 2 * kScaleBias}};
}

Condition Condition::forActivations(int significant_bits) {
  // With activations of exponents lo to hi, an unscaled sum is a multiple of 2^(lo - bits) and at
  // most 192 * 2^(hi + 1). Rounding commutes with the scale while that sum and the scaled one are
  // both normal, so the same bounds hold for the activations alone and with the scale.
  const int lowest = -126 + significant_bits;
  const int highest = 127 - std::bit_width(6U * kBlock);
  return {{lowest + kScaleBias, highest + kScaleBias},
          {kLowestNormalCode, kHighestCode},
          {lowest + 2 * kScaleBias, highest + 2 * kScaleBias}};
}

std::optional<std::string> Condition::violation(CodeRange codes_a, CodeRange codes_b,
                                                std::array<const char*, 2> names) const {
  const CodeRange sums{codes_a.low + codes_b.low, codes_a.high + codes_b.high};
  for (const auto& [what, codes, bounds] :
       {std::tuple(fmt::format("a code of {}", names[0]), codes_a, a),
        std::tuple(fmt::format("a code of {}", names[1]), codes_b, b),
        std::tuple(std::string("the sum of two codes"), sums, sum)}) {
    if (bounds.contains(codes)) continue;
    return fmt::format("{} can be {}, and is safe only from {} to {}", what,
                       codes.high > bounds.high ? codes.high : codes.low, bounds.low, bounds.high);
  }
  return std::nullopt;
}

std::optional<Counterexample> findCounterexample(const Tree& tree, CodeRange scale_a,
                                                 CodeRange scale_b, Underflow underflow) {
  std::vector<int> larger = tree.children[0].leaves();
  std::vector<int> smaller = tree.children[1].leaves();
  if (larger.size() < smaller.size()) std::swap(larger, smaller);
  const Condition condition = Condition::forBlocks(static_cast<int>(larger.size()), underflow);
  const std::vector<int> zeros(larger.size() + smaller.size(), 0);

  // Every bound is broken first by the highest pair or by the lowest.
  for (const auto [a, b] :
       {std::pair(scale_a.high, scale_b.high), std::pair(scale_a.low, scale_b.low)}) {
    const std::optional<std::string> reason = condition.violation({a, a}, {b, b});
    if (!reason) continue;
    for (const Products& products : suspectsFor(larger, smaller.back(), a + b - 2 * kScaleBias)) {
      Counterexample found{*reason, {zeros, a}, {zeros, b}};
      for (const Product& product : products) {
        found.a.elements[product.leaf] = product.a;
        found.b.elements[product.leaf] = product.b;
      }
      found.results = blockDot(tree, found.a, found.b, underflow);
      if (found.results.direct != found.results.factored) return found;
    }
    throw std::logic_error(fmt::format("no block tells the forms apart, though {}", *reason));
  }
  return std::nullopt;
}

}  // namespace tpusim::mx
