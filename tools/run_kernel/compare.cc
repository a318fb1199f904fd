#include "tools/run_kernel/compare.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "tools/arrays/stored_array.h"
#include "traces/render.h"

namespace tpusim::cli {
namespace {

/// Numbers the codes of a format so that neighbouring values are one apart.
double ordinalOf(isa::Format format, uint32_t code) {
  if (!isa::isFloat(format)) return isa::decode(format, code);
  if (format == isa::Format::kE8m0) return code;
  const uint32_t sign = 1U << (isa::bitsOf(format) - 1);
  return code & sign ? -static_cast<double>(code - sign) : code;
}

/// The absolute difference, or infinity, if the two codes do not match.
std::optional<double> mismatch(isa::Format format, uint32_t got, uint32_t expected,
                               const Tolerance& tolerance) {
  if (got == expected) return std::nullopt;
  const double a = isa::decode(format, got);
  const double b = isa::decode(format, expected);
  const bool both_nan = std::isnan(a) && std::isnan(b);
  const bool finite = std::isfinite(a) && std::isfinite(b);
  const double difference = finite ? std::abs(a - b) : HUGE_VAL;
  if (tolerance.isExact()) return both_nan ? 0 : difference;
  if (both_nan ||
      difference <= tolerance.absolute.value_or(0) +
                        (finite ? tolerance.relative.value_or(0) * std::abs(b) : 0) ||
      (finite && std::abs(ordinalOf(format, got) - ordinalOf(format, expected)) <=
                     tolerance.ulp.value_or(0))) {
    return std::nullopt;
  }
  return difference;
}

std::string valueText(isa::Format format, uint32_t code) {
  const double value = isa::decode(format, code);
  if (!isa::isFloat(format)) return fmt::format("{:.0f}", value);
  return fmt::format("{} (0x{:0{}x})", static_cast<float>(value), code,
                     (isa::bitsOf(format) + 3) / 4);
}

std::string elementText(const runtime::Output& got, const runtime::Array& expected,
                        int64_t position) {
  const isa::ArrayType& type = expected.type;
  std::string text =
      fmt::format("[{}]: got {}, expected {}", fmt::join(unflatten(position, type.shape), ", "),
                  valueText(type.format, got.array.codeAt(position)),
                  valueText(type.format, expected.codeAt(position)));
  if (got.origins.empty()) return text;
  const uint32_t site = got.origins[position];
  return text +
         (site == sim::kNoOrigin ? ", never stored" : ", stored at " + got.sites[site].location());
}

}  // namespace

std::string outputName(size_t number) { return fmt::format("out{}", number); }

Golden readGolden(const std::string& path, const std::vector<isa::ArrayType>& types) {
  std::vector<arrays::StoredArray> stored = arrays::readArrays(path);
  Golden golden;
  int64_t changed = 0;
  if (const auto cycles = std::ranges::find(stored, kCyclesName, &arrays::StoredArray::name);
      cycles != stored.end()) {
    if (product(cycles->shape) != 1)
      badInput("{} must be one number, and is {}", cycles->label(), cycles->typeText());
    golden.cycles = arrays::convert(*cycles, {isa::Format::kU32, cycles->shape}, changed).codeAt(0);
  }
  // The goldens of the pytest fixture also say how they were made.
  std::erase_if(stored, [](const arrays::StoredArray& array) {
    return array.name == kCyclesName || array.name == "about";
  });
  std::vector<std::string> held;
  std::vector<std::string> wanted;
  held.reserve(stored.size());
  wanted.reserve(types.size());
  for (const arrays::StoredArray& array : stored)
    held.push_back(array.name.empty() ? outputName(0) : array.name);
  for (size_t i = 0; i < types.size(); ++i) wanted.push_back(outputName(i));
  if (!std::ranges::is_permutation(held, wanted)) {
    badInput("the golden {} has the names [{}], but the kernel's outputs are [{}]", path,
             fmt::join(held, ", "), fmt::join(wanted, ", "));
  }
  for (size_t i = 0; i < types.size(); ++i) {
    const arrays::StoredArray& array = stored[std::ranges::find(held, wanted[i]) - held.begin()];
    if (array.shape != types[i].shape || !array.type.holds(types[i].format)) {
      badInput("the golden {} has another {}: it is {}, and the kernel's {} is {}", array.label(),
               array.shape != types[i].shape ? "shape" : "type", array.typeText(), wanted[i],
               types[i].str());
    }
    golden.outputs.push_back(arrays::convert(array, types[i], changed));
  }
  return golden;
}

std::string describeDifferences(const std::vector<runtime::Output>& got,
                                const std::vector<runtime::Array>& expected,
                                const Tolerance& tolerance) {
  std::string text;
  for (size_t i = 0; i < got.size(); ++i) {
    const int64_t size = product(expected[i].type.shape);
    int64_t count = 0;
    int64_t first = 0;
    std::pair<double, int64_t> worst{-1, 0};
    for (int64_t position = 0; position < size; ++position) {
      const auto error = mismatch(expected[i].type.format, got[i].array.codeAt(position),
                                  expected[i].codeAt(position), tolerance);
      if (!error) continue;
      if (count++ == 0) first = position;
      if (*error > worst.first) worst = {*error, position};
    }
    if (count == 0) continue;
    text += fmt::format("{} differs in {} of {} elements\n  first at {}\n  worst at {}\n",
                        outputName(i), traces::withCommas(count), traces::withCommas(size),
                        elementText(got[i], expected[i], first),
                        elementText(got[i], expected[i], worst.second));
  }
  return text;
}

}  // namespace tpusim::cli
