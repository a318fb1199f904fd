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
void fillRandomly(runtime::Array& array, std::mt19937_64& random) {
  const isa::Format format = array.type.format;
  array.bytes.resize(runtime::hostBytesOf(array.type));
  const isa::Format small =
      isa::integerFormat(std::min(isa::bitsOf(format), 8), isa::isSigned(format));
  for (int64_t position = 0, count = product(array.type.shape); position < count; ++position) {
    const uint32_t bits = random() >> 40;
    double value = isa::decode(small, bits);
    if (isa::isFloat(format))
      value = format == isa::Format::kE8m0 ? 1 << bits % 4 : bits * 0x1p-23 - 1;
    array.setCode(position, isa::encode(format, value));
  }
}

bool hasShape(const StoredArray& array, const isa::ArrayType& type) {
  return array.shape == type.shape || (product(array.shape) == 1 && product(type.shape) == 1);
}

/// The arrays in the order of `types`. An operand takes the one array of its shape or, of several,
/// the one that has its type too.
std::vector<const StoredArray*> inOrderOf(std::span<const isa::ArrayType> types,
                                          const std::vector<StoredArray>& file, size_t first) {
  std::vector<const StoredArray*> ordered;
  for (const isa::ArrayType& type : types) {
    std::vector<const StoredArray*> shaped;
    std::vector<const StoredArray*> typed;
    std::vector<std::string> names;
    for (const StoredArray& array : file) {
      if (!hasShape(array, type)) continue;
      shaped.push_back(&array);
      names.push_back(array.name);
      if (array.type.holds(type.format)) typed.push_back(&array);
    }
    const std::vector<const StoredArray*>& fitting = shaped.size() == 1 ? shaped : typed;
    const size_t number = first + ordered.size();
    if (fitting.size() == 1 && std::ranges::count(ordered, fitting[0]) == 0) {
      ordered.push_back(fitting[0]);
    } else if (shaped.size() < 2) {
      badInput("{} has no array left with the shape of input {} of the kernel, {}", file[0].path,
               number, type.str());
    } else {
      badInput(
          "in {}, {} could each be input {} of the kernel, {}. Name the arrays in0, in1, ... in "
          "the order of the operands, or give each a file of its own",
          file[0].path, fmt::join(names, " and "), number, type.str());
    }
  }
  return ordered;
}

std::vector<const StoredArray*> inOrderOf(const std::vector<isa::ArrayType>& types,
                                          const std::vector<InputFile>& files) {
  std::vector<std::string> given;
  for (const InputFile& file : files)
    std::ranges::transform(file.arrays, std::back_inserter(given), &StoredArray::label);
  if (given.size() != types.size()) {
    std::vector<std::string> wanted;
    std::ranges::transform(types, std::back_inserter(wanted), &isa::ArrayType::str);
    badInput("the kernel takes {} inputs ({}), and got {} ({})", types.size(),
             fmt::join(wanted, ", "), given.size(), fmt::join(given, ", "));
  }
  std::vector<const StoredArray*> ordered;
  for (const InputFile& file : files) {
    if (file.is_numbered) {
      for (const StoredArray& array : file.arrays) ordered.push_back(&array);
      continue;
    }
    const auto own = std::span(types).subspan(ordered.size(), file.arrays.size());
    std::ranges::copy(inOrderOf(own, file.arrays, ordered.size()), std::back_inserter(ordered));
  }
  return ordered;
}

}  // namespace

std::vector<InputFile> readInputs(const std::vector<std::string>& paths) {
  std::vector<InputFile> files;
  for (const std::string& path : paths) {
    std::vector<StoredArray> held = arrays::readArrays(path);
    const bool is_numbered = std::ranges::all_of(
        held, [&](const StoredArray& array) { return stemOf(array) == stemOf(held[0]); });
    if (is_numbered) {
      std::ranges::sort(held, {}, [](const StoredArray& array) {
        return std::pair(array.name.size(), array.name);
      });
    }
    files.push_back({std::move(held), is_numbered});
  }
  return files;
}

std::vector<runtime::Array> bindInputs(const std::vector<InputFile>& files,
                                       const Operands& operands, std::vector<Warning>& warnings) {
  const std::vector<isa::ArrayType>& types = operands.types;
  const std::vector<const StoredArray*> stored = inOrderOf(types, files);
  std::vector<runtime::Array> inputs;
  for (size_t i = 0; i < types.size(); ++i) {
    if (!hasShape(*stored[i], types[i])) {
      badInput("{} is {}, but input {} of the kernel is {}", stored[i]->label(),
               stored[i]->typeText(), i, types[i].str());
    }
    int64_t changed = 0;
    inputs.push_back(arrays::convert(*stored[i], types[i], changed));
    if (changed == 0) continue;
    warnings.push_back(
        {"input-converted",
         fmt::format("converting {} to {} changed {} of {} values", stored[i]->type.str(),
                     isa::nameOf(types[i].format), changed, product(types[i].shape)),
         stored[i]->label()});
  }
  return inputs;
}

std::vector<runtime::Array> randomInputs(const Operands& operands, uint64_t seed,
                                         bool timing_only) {
  if (const auto control_inputs = std::ranges::find(operands.is_control_input, true);
      control_inputs != operands.is_control_input.end()) {
    const size_t number = control_inputs - operands.is_control_input.begin();
    badInput(
        "input {}, {}, decides the kernel's branches or addresses, so made-up values would give "
        "made-up cycles. Give the inputs with --input",
        number, operands.types[number].str());
  }
  if (!timing_only) runtime::requireRoomFor(operands.types);
  std::vector<runtime::Array> inputs;
  for (const isa::ArrayType& type : operands.types) {
    std::seed_seq seeds{seed, seed >> 32, uint64_t{inputs.size()}};
    std::mt19937_64 random(seeds);
    runtime::Array& array = inputs.emplace_back(runtime::Array{type});
    if (!timing_only) fillRandomly(array, random);
  }
  return inputs;
}

}  // namespace tpusim::cli
