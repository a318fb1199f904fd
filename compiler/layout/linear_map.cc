#include "compiler/layout/linear_map.h"

#include <algorithm>
#include <array>

namespace tpusim::compiler {
namespace {

struct Row {
  uint32_t image = 0;
  uint32_t input = 0;  ///< One that has this image.

  void add(const Row& other) { *this = {image ^ other.image, input ^ other.input}; }
};

/// Gauss-Jordan elimination. Row b is zero, or has bit b as its pivot, which no other row has.
std::array<Row, 32> reduce(const LinearMap::Bases& bases) {
  std::array<Row, 32> rows;
  for (size_t bit = 0; bit < bases.size(); ++bit) {
    Row row{bases[bit], 1U << bit};
    for (int pivot = 0; pivot < 32; ++pivot) {
      if (row.image >> pivot & 1) row.add(rows[pivot]);
    }
    if (row.image == 0) continue;
    const int pivot = std::countr_zero(row.image);
    for (Row& other : rows) {
      if (other.image >> pivot & 1) other.add(row);
    }
    rows[pivot] = row;
  }
  return rows;
}

}  // namespace

uint32_t LinearMap::reach() const {
  uint32_t bits = 0;
  for (const uint32_t basis : bases_) bits |= basis;
  return bits;
}

uint32_t LinearMap::freeBits() const {
  uint32_t bits = 0;
  for (size_t bit = 0; bit < bases_.size(); ++bit) bits |= bases_[bit] == 0 ? 1U << bit : 0;
  return bits;
}

int LinearMap::rank() const {
  return static_cast<int>(
      std::ranges::count_if(reduce(bases_), [](const Row& row) { return row.image != 0; }));
}

LinearMap LinearMap::pseudoInverse() const {
  Bases inverse;
  for (const Row& row : reduce(bases_)) inverse.push_back(row.input);
  return LinearMap(inverse);
}

}  // namespace tpusim::compiler
