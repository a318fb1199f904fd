#include "tools/run_kernel/inputs.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <random>

namespace tpusim::cli {
namespace {

using arrays::StoredArray;

std::string stemOf(const StoredArray& array) {
  return array.name.substr(0, array.name.find_last_not_of("0123456789") + 1);
}

/// Floats spread over [-1, 1), and integers over all their codes up to 8 bits.
void fillRandomly(driver::Array& array, bool steers, std::mt19937_64& random) {
  const isa::Format format = array.type.format;
  array.bytes.resize(driver::hostBytesOf(array.type));
  const isa::Format small =
      isa::integerFormat(std::min(isa::bitsOf(format), 8), isa::isSigned(format));
  for (int64_t position = 0, count = product(array.type.shape); position < count; ++position) {
    const uint32_t bits = random() >> 40;
    double value =
        steers ? bits % 2 : isa::decode(small, bits);  // Most indices and counts allow 0 and 1.
    if (isa::isFloat(format))
      value = format == isa::Format::kE8m0 ? 1 << bits % 4 : bits * 0x1p-23 - 1;
    array.setCode(position, isa::encode(format, value));
  }
}

}  // namespace

std::vector<StoredArray> readInputs(const std::vector<std::string>& paths,
                                    std::vector<Warning>& warnings) {
  std::vector<StoredArray> all;
  for (const std::string& path : paths) {
    std::vector<StoredArray> file = arrays::readArrays(path);
    if (std::ranges::all_of(
            file, [&](const StoredArray& array) { return stemOf(array) == stemOf(file[0]); })) {
      std::ranges::sort(file, {}, [](const StoredArray& array) {
        return std::pair(array.name.size(), array.name);
      });
    } else {
      std::vector<std::string> names;
      std::ranges::transform(file, std::back_inserter(names), &StoredArray::name);
      warnings.push_back(
          {"input-order",
           fmt::format("its arrays are taken in the order {}; name them in0, in1, ... to choose",
                       fmt::join(names, ", ")),
           path});
    }
    std::ranges::move(file, std::back_inserter(all));
  }
  return all;
}

std::vector<driver::Array> bindInputs(const std::vector<StoredArray>& stored,
                                      const Operands& operands, std::vector<Warning>& warnings) {
  const std::vector<isa::ArrayType>& types = operands.types;
  if (stored.size() != types.size()) {
    std::vector<std::string> wanted;
    std::vector<std::string> given;
    std::ranges::transform(types, std::back_inserter(wanted), &isa::ArrayType::str);
    std::ranges::transform(stored, std::back_inserter(given), &StoredArray::label);
    badInput("the kernel takes {} inputs ({}), and got {} ({})", types.size(),
             fmt::join(wanted, ", "), stored.size(), fmt::join(given, ", "));
  }
  std::vector<driver::Array> inputs;
  for (size_t i = 0; i < types.size(); ++i) {
    const bool both_scalar = product(types[i].shape) == 1 && product(stored[i].shape) == 1;
    if (stored[i].shape != types[i].shape && !both_scalar) {
      badInput("{} is {}, but input {} of the kernel is {}", stored[i].label(),
               stored[i].typeText(), i, types[i].str());
    }
    int64_t changed = 0;
    inputs.push_back(arrays::convert(stored[i], types[i], changed));
    if (changed == 0) continue;
    warnings.push_back(
        {"input-converted",
         fmt::format("converting {} to {} changed {} of {} values", stored[i].type.str(),
                     isa::nameOf(types[i].format), changed, product(types[i].shape)),
         stored[i].label()});
  }
  return inputs;
}

std::vector<driver::Array> randomInputs(const Operands& operands, uint64_t seed, bool timing_only,
                                        std::vector<Warning>& warnings) {
  std::vector<isa::ArrayType> filled;
  for (size_t number = 0; number < operands.types.size(); ++number) {
    if (operands.steers[number] || !timing_only) filled.push_back(operands.types[number]);
  }
  driver::requireRoomFor(filled);
  std::vector<driver::Array> inputs;
  for (const isa::ArrayType& type : operands.types) {
    const size_t number = inputs.size();
    const bool steers = operands.steers[number];
    driver::Array& array = inputs.emplace_back(driver::Array{type});
    std::seed_seq seeds{seed, seed >> 32, uint64_t{number}};
    std::mt19937_64 random(seeds);
    if (steers || !timing_only) fillRandomly(array, steers, random);
    if (!steers) continue;
    warnings.push_back({"random-steering-input",
                        "this input steers branches or addresses, and its values are made up; give "
                        "real ones with --input",
                        fmt::format("input {}", number)});
  }
  return inputs;
}

}  // namespace tpusim::cli
