#include "runtime/array.h"

#include <cstring>

#include "isa/limits.h"

namespace tpusim::runtime {

uint32_t Array::codeAt(int64_t position) const {
  const int size = isa::hostBytesOf(type.format);
  uint32_t code = 0;
  std::memcpy(&code, &bytes[position * size], size);
  return code & isa::lowBits(isa::bitsOf(type.format));
}

void Array::setCode(int64_t position, uint32_t code) {
  const int size = isa::hostBytesOf(type.format);
  std::memcpy(&bytes[position * size], &code, size);
}

size_t hostBytesOf(const isa::ArrayType& type) {
  return product(type.shape) * isa::hostBytesOf(type.format);
}

void requireRoomFor(std::span<const isa::ArrayType> arrays, int64_t copies) {
  double bytes = 0;
  for (const isa::ArrayType& type : arrays) bytes += static_cast<double>(hostBytesOf(type));
  limits::requireHostMemory(bytes * static_cast<double>(copies), "the arrays");
}

void copyBox(const void* source, Corner from, void* target, Corner to, Shape size,
             size_t element_bytes) {
  if (product(size) == 0) return;
  const size_t row_bytes = (size.empty() ? 1 : std::exchange(size.back(), 1)) * element_bytes;
  const auto* first_source =
      static_cast<const std::byte*>(source) + flatten(from.start, from.shape) * element_bytes;
  auto* first_target =
      static_cast<std::byte*>(target) + flatten(to.start, to.shape) * element_bytes;
  forEachIndex(size, [&](const Index& row) {
    std::memcpy(first_target + flatten(row, to.shape) * element_bytes,
                first_source + flatten(row, from.shape) * element_bytes, row_bytes);
  });
}

}  // namespace tpusim::runtime
