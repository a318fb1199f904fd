#include "tools/pipeline/store.h"

#include <algorithm>
#include <cstring>

namespace tpusim::pipeline {
namespace {

/// A corner of a box in a row-major array.
template <typename Byte>
struct Corner {
  Byte* bytes;
  const Shape& shape;
  const Index& start;

  /// `offset` lacks the last axis.
  Byte* row(const Index& offset, int element_bytes) const {
    Index index = start;
    for (size_t axis = 0; axis < offset.size(); ++axis) index[axis] += offset[axis];
    return bytes + flatten(index, shape) * element_bytes;
  }
};

void copyBox(Corner<const std::byte> from, Corner<std::byte> to, Shape size, isa::Format format) {
  const int element_bytes = isa::hostBytesOf(format);
  const int64_t row_bytes = (size.empty() ? 1 : size.back()) * element_bytes;
  if (!size.empty()) size.pop_back();
  forEachIndex(size, [&](const Index& offset) {
    std::memcpy(to.row(offset, element_bytes), from.row(offset, element_bytes), row_bytes);
  });
}

}  // namespace

Store::Store(const tile::Plan& plan, std::vector<bool> has_values,
             const std::vector<driver::Array>& inputs)
    : plan_(plan),
      has_values_(std::move(has_values)),
      readers_(plan.arrays.size()),
      parts_(plan.arrays.size()) {
  for (const tile::Plan::Step& step : plan.steps) {
    for (const size_t array : step.operands) ++readers_[array];
  }
  for (const tile::Plan::Boundary& output : plan.outputs) ++readers_[output.array];
  for (size_t array = 0; array < plan.arrays.size(); ++array) {
    const std::string& literal = plan.arrays[array].literal;
    parts_[array].resize(plan.meshes[plan.arrays[array].mesh].devices());
    for (int device = 0;
         device < std::ssize(parts_[array]) && has_values_[array] && !literal.empty(); ++device)
      std::memcpy(bytesOf(array, device), literal.data(), literal.size());
  }
  for (size_t number = 0; number < plan.inputs.size(); ++number) {
    const auto& [array, shape, whole] = plan.inputs[number];
    if (!has_values_[array]) continue;
    if (number >= inputs.size() || inputs[number].bytes.size() != driver::hostBytesOf(whole.type))
      badInput("the run needs the values of input {}, a {}", number, whole.type.str());
    for (int device = 0; device < std::ssize(whole.origins); ++device) {
      copyBox({inputs[number].bytes.data(), whole.type.shape, whole.origins[device]},
              {bytesOf(array, device), shape, Index(shape.size(), 0)}, shape, whole.type.format);
    }
  }
}

std::byte* Store::bytesOf(size_t array, int device) {
  if (!has_values_[array]) return nullptr;
  std::vector<std::byte>& part = parts_[array][device];
  part.resize(driver::hostBytesOf(plan_.arrays[array].type));
  return part.data();
}

sim::LaunchArrays Store::arraysOf(const tile::Plan::Step& launch, int device) {
  sim::LaunchArrays arrays;
  for (const size_t array : launch.operands) arrays.inputs.push_back(bytesOf(array, device));
  for (const size_t array : launch.results) {
    if (has_values_[array]) arrays.outputs.push_back(bytesOf(array, device));
  }
  return arrays;
}

void Store::carryOut(const tile::Plan::Step& copies, const tile::Move& move) {
  const size_t target = copies.results[0];
  if (!has_values_[target]) return;
  const isa::ArrayType& type = plan_.arrays[target].type;
  copyBox({bytesOf(copies.operands[0], move.source), copies.source_shape, move.from},
          {bytesOf(target, move.target), type.shape, move.to}, move.size, type.format);
}

void Store::finish(const tile::Plan::Step& step) {
  for (const size_t array : step.operands) {
    if (--readers_[array] == 0) parts_[array].clear();
  }
}

driver::Array Store::output(size_t number) {
  const auto& [array, shape, whole] = plan_.outputs[number];
  driver::Array result{whole.type, std::vector<std::byte>(driver::hostBytesOf(whole.type))};
  for (int device = 0; device < std::ssize(whole.origins); ++device) {
    copyBox({bytesOf(array, device), shape, Index(shape.size(), 0)},
            {result.bytes.data(), whole.type.shape, whole.origins[device]}, shape,
            whole.type.format);
  }
  return result;
}

}  // namespace tpusim::pipeline
