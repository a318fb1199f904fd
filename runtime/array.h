// Whole arrays on the host, as users give and get them.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "isa/program.h"

namespace tpusim::runtime {

/// A row-major array of codes.
struct Array {
  isa::ArrayType type;
  std::vector<std::byte> bytes;

  uint32_t codeAt(int64_t position) const;
  void setCode(int64_t position, uint32_t code);
};

struct Output {
  Array array;
  /// Set if the run tracked origins. For each element, the store that produced it, as an index into
  /// `sites`, or `sim::kNoOrigin`.
  std::vector<uint32_t> origins;
  std::vector<isa::Site> sites;
};

/// The size of a row-major host array.
size_t hostBytesOf(const isa::ArrayType& type);
/// Throws unless the host has room for these arrays, `copies` times over.
void requireRoomFor(std::span<const isa::ArrayType> arrays, int64_t copies = 1);

/// A corner of a box in a row-major array.
struct Corner {
  const Shape& shape;
  const Index& start;
};
/// Copies a box of `size` elements, each of `element_bytes`, between two row-major arrays.
void copyBox(const void* source, Corner from, void* target, Corner to, Shape size,
             size_t element_bytes);

}  // namespace tpusim::runtime
