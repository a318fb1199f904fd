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

/// The outcome of Gauss-Jordan elimination.
struct Reduced {
  /// Row b is zero, or has bit b as its pivot, which no other row has.
  std::array<Row, 32> rows;
  LinearMap::Bases null_space;
};

Reduced reduce(const LinearMap::Bases& bases) {
  Reduced reduced;
  for (size_t bit = 0; bit < bases.size(); ++bit) {
    Row row{bases[bit], 1U << bit};
    for (int pivot = 0; pivot < 32; ++pivot) {
      if (row.image >> pivot & 1) row.add(reduced.rows[pivot]);
    }
    if (row.image == 0) {
      reduced.null_space.push_back(row.input);
      continue;
    }
    const int pivot = std::countr_zero(row.image);
    for (Row& other : reduced.rows) {
      if (other.image >> pivot & 1) other.add(row);
    }
    reduced.rows[pivot] = row;
  }
  return reduced;
}

uint32_t fieldOf(uint32_t output, int field) {
  return output >> (field * LinearMap::kFieldBits) & ((1U << LinearMap::kFieldBits) - 1);
}

int widthOf(const LinearMap& map, int field) { return std::bit_width(fieldOf(map.reach(), field)); }

/// Applies `move(value, width)` to each field, with the width that the field has in `tile`.
uint32_t movedBy(const LinearMap& tile, uint32_t output, auto&& move) {
  return move(fieldOf(output, 0), widthOf(tile, 0)) | move(fieldOf(output, 1), widthOf(tile, 1))
                                                          << LinearMap::kFieldBits;
}

}  // namespace

LinearMap LinearMap::identity(int bits, int field) {
  Bases bases;
  for (int bit = 0; bit < bits; ++bit) bases.push_back(1U << (field * kFieldBits + bit));
  return LinearMap(bases);
}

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

int LinearMap::rank() const { return inputBits() - static_cast<int>(nullSpace().size()); }

bool LinearMap::isSurjective() const { return rank() == widthOf(*this, 0) + widthOf(*this, 1); }

LinearMap::Bases LinearMap::nullSpace() const { return reduce(bases_).null_space; }

LinearMap LinearMap::slice(int first, int count) const {
  return LinearMap(Bases(bases_.begin() + first, bases_.begin() + first + count));
}

LinearMap LinearMap::operator*(const LinearMap& outer) const {
  Bases bases = bases_;
  for (const uint32_t basis : outer.bases_)
    bases.push_back(
        movedBy(*this, basis, [](uint32_t value, int width) { return value << width; }));
  return LinearMap(bases);
}

std::optional<LinearMap> LinearMap::dividedBy(const LinearMap& tile) const {
  LinearMap outer;
  for (int bit = tile.inputBits(); bit < inputBits(); ++bit)
    outer.bases_.push_back(
        movedBy(tile, bases_[bit], [](uint32_t value, int width) { return value >> width; }));
  return tile * outer == *this ? std::optional(outer) : std::nullopt;
}

LinearMap LinearMap::after(const LinearMap& first) const {
  Bases bases;
  for (const uint32_t basis : first.bases_) bases.push_back((*this)(basis));
  return LinearMap(bases);
}

LinearMap LinearMap::pseudoInverse() const {
  Bases inverse;
  for (const Row& row : reduce(bases_).rows) inverse.push_back(row.input);
  return LinearMap(inverse);
}

std::optional<LinearMap> LinearMap::inverse() const {
  return rank() == inputBits() && isSurjective() ? std::optional(pseudoInverse()) : std::nullopt;
}

std::optional<LinearMap> LinearMap::solve(const LinearMap& target) const {
  const LinearMap solution = pseudoInverse().after(target);
  return after(solution) == target ? std::optional(solution) : std::nullopt;
}

}  // namespace tpusim::compiler
