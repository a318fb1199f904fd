#include "sim/semantics/summation.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <span>

namespace tpusim::sim {
namespace {

// A double holds every product and every aligned sum here exactly.

constexpr int kLanes = isa::TensorCore::kLanes;

constexpr int kGroup = 4;
constexpr int kF32Bits = 24;
constexpr double kSmallestNormal = 0x1p-126;

/// Rounds to f32. Zeros and subnormals become +0.
double toF32(double value) {
  const float rounded = static_cast<float>(value);
  return std::abs(rounded) < kSmallestNormal ? 0 : rounded;
}

double keepBits(double value, int bits, double (*round)(double)) {
  if (value == 0 || !std::isfinite(value)) return value;
  const int shift = bits - 1 - std::ilogb(value);
  return std::ldexp(round(std::ldexp(value, shift)), -shift);
}

/// Truncates each product towards zero at one common bit position, and sums the results.
double sumGroup(std::span<const double> products, const isa::Summation& rule) {
  const bool is_f32 = rule.sum_bits == kF32Bits;
  double largest = 0;
  double beyond_range = 0;
  for (const double product : products) {
    largest = std::max(largest, std::abs(product));
    if (!(std::abs(product) < 0x1p128)) beyond_range += product * HUGE_VAL;
  }
  if (beyond_range != 0) return beyond_range;
  if (largest < kSmallestNormal) return 0;

  const int unit = std::ilogb(largest) - rule.aligned_bits;
  double sum = 0;
  std::array<bool, 2> has_tail{};  // By sign.
  for (const double product : products) {
    if (std::abs(product) < kSmallestNormal) continue;
    const double scaled = std::ldexp(product, -unit);
    const double kept = std::trunc(scaled);
    sum += kept;
    if (kept != scaled && kept != 0) has_tail[product < 0 ? 1 : 0] = true;
  }
  if (!is_f32) return keepBits(std::ldexp(sum, unit), rule.sum_bits, std::trunc);
  const double tail = rule.tail_rule ? (has_tail[0] ? 1 : 0) - (has_tail[1] ? 1 : 0) : 0;
  if (std::abs(sum) >= 1 << kF32Bits) {
    sum += tail / 2;
  } else if (sum * tail < 0) {
    sum += tail;
  }
  return toF32(std::ldexp(sum, unit));
}

/// `products` has both halves of a wide array, padded with zeros.
double sumBlock(const std::array<double, 2 * size_t{kLanes}>& products,
                const isa::Summation& rule) {
  const auto group = [&](int first) {
    std::array<double, 2 * size_t{kGroup}> both{};
    std::copy_n(&products[first], kGroup, both.begin());
    std::copy_n(&products[kLanes + first], kGroup, both.begin() + kGroup);
    if (rule.joins_halves) return sumGroup(both, rule);
    return toF32(sumGroup(std::span(both).first(kGroup), rule) +
                 sumGroup(std::span(both).last(kGroup), rule));
  };
  double sum = 0;
  for (int first = 0; first < kLanes; first += 2 * kGroup) {
    if (rule.sum_bits == kF32Bits) {
      sum = toF32(sum + toF32(group(first) + group(first + kGroup)));
    } else {
      for (const int next : {first, first + kGroup})
        sum = keepBits(sum + group(next), rule.sum_bits, std::nearbyint);
    }
  }
  return sum;
}

const isa::Summation& ruleFor(const isa::Generation& chip, isa::Format format) {
  return chip.mxu.summation[format == isa::Format::kF32 ? isa::Format::kBf16 : format];
}

/// A chip that multiplies 8-bit floats no faster than bf16 is assumed to widen them first, and so
/// to sum them precisely.
bool mayBeCoarse(const isa::Generation& chip, isa::Format format) {
  const isa::Summation& rule = ruleFor(chip, format);
  if (rule.aligned_bits > 0) return isCoarse(rule);
  const auto interval = chip.mxu.multiply[format];
  return isa::isFloat(format) && isa::bitsOf(format) == 8 && interval > 0 &&
         interval < 2 * chip.mxu.multiply[isa::Format::kBf16];
}

}  // namespace

const isa::Summation* knownSummation(const isa::Generation& chip, isa::FormatPair operands) {
  const isa::Summation& rule = ruleFor(chip, operands.first);
  return rule.aligned_bits > 0 && rule == ruleFor(chip, operands.second) ? &rule : nullptr;
}

bool isCoarse(const isa::Summation& summation) {
  return summation.sum_bits > 0 && summation.sum_bits < kF32Bits;
}

std::vector<Warning> doubtsAboutSums(const isa::Program& program, const isa::Generation& chip) {
  std::vector<Warning> doubts;
  std::set<uint32_t> sites;
  // A matmul's pushes come before its multiplies in the text, as they do in time.
  std::array<isa::Format, isa::kMaxUnits> weights{};
  for (const isa::Block& block : program.blocks) {
    for (const isa::Instruction& instruction : block.instructions) {
      const isa::Pipe pipe = isa::infoOf(instruction.info().timing).pipe;
      if (pipe == isa::Pipe::kMatPush) weights[instruction.unit] = instruction.format;
      if (pipe != isa::Pipe::kMatMul) continue;
      const isa::FormatPair pair{instruction.format, weights[instruction.unit]};
      if (!mayBeCoarse(chip, pair.first) && !mayBeCoarse(chip, pair.second)) continue;
      if (knownSummation(chip, pair) || !sites.insert(instruction.site).second) continue;
      doubts.push_back(
          {"sums-may-be-coarser",
           fmt::format("how {} sums {} by {} is not known, so it is summed in f32 here. The chip "
                       "may keep far fewer bits, as 7x does for two 8-bit floats. Set "
                       "mxu_numerics=\"fast\" to accept that",
                       chip.name, isa::nameOf(pair.first), isa::nameOf(pair.second)),
           program.locationOf(instruction.site)});
    }
  }
  return doubts;
}

void multiplyAsChip(const simd::Product& product, const isa::Summation& summation) {
  std::array<double, 2 * size_t{kLanes}> products{};
  for (int row = 0; row < product.rows; ++row) {
    for (int column = 0; column < kLanes; ++column) {
      for (int k = 0; k < product.depth; ++k)
        products[k] = double{product.leftAt(row, k)} * product.weightAt(k, column);
      const float sum = static_cast<float>(sumBlock(products, summation));
      product.out[row][column] = std::isnan(sum) ? isa::kQuietNan : isa::wordOf(sum);
    }
  }
}

}  // namespace tpusim::sim
