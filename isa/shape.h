// Shapes, indices and the integer arithmetic that goes with them.
#pragma once

#include <boost/container/small_vector.hpp>

#include <array>
#include <cstdint>
#include <functional>
#include <numeric>

namespace tpusim {

using Shape = boost::container::small_vector<int64_t, 6>;
using Index = Shape;

constexpr int64_t ceilDiv(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}
constexpr int64_t roundUp(int64_t value, int64_t step) { return ceilDiv(value, step) * step; }

inline int64_t product(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

/// The row-major position of `index` in `shape`.
inline int64_t flatten(const Index& index, const Shape& shape) {
  int64_t position = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    position = position * shape[axis] + index[axis];
  return position;
}

inline Index unflatten(int64_t position, const Shape& shape) {
  Index index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) {
    index[axis] = position % shape[axis];
  }
  return index;
}

/// Calls `visit` with every index of `shape`, in row-major order.
template <typename Visit>
void forEachIndex(const Shape& shape, Visit&& visit) {
  Index index(shape.size(), 0);
  for (int64_t left = product(shape); left > 0; --left) {
    visit(static_cast<const Index&>(index));
    for (size_t axis = shape.size(); axis-- > 0 && ++index[axis] == shape[axis];) index[axis] = 0;
  }
}

/// An array with one element for each value of an enumeration that ends in `kCount`.
template <typename Enum, typename T>
struct EnumArray : std::array<T, static_cast<size_t>(Enum::kCount)> {
  constexpr T& operator[](Enum key) { return this->data()[static_cast<size_t>(key)]; }
  constexpr const T& operator[](Enum key) const { return this->data()[static_cast<size_t>(key)]; }
};

/// Every value of an enumeration that ends in `kCount`.
template <typename Enum>
constexpr auto all() {
  std::array<Enum, static_cast<size_t>(Enum::kCount)> values{};
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<Enum>(i);
  return values;
}

}  // namespace tpusim
