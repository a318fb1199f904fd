// How chips are joined: slices in which ICI links make a mesh or a torus, and DCN between slices.
#pragma once

#include <boost/container/small_vector.hpp>

#include <string>
#include <string_view>

#include "isa/shape.h"

namespace tpusim::isa {

struct Generation;

/// Stands for the far end of a chip's DCN port.
constexpr int kDcn = -1;

/// One direction of a link: from a chip to its neighbour, or between a chip and `kDcn`.
struct Link {
  int source;
  int target;

  bool isDcn() const { return source == kDcn || target == kDcn; }
  auto operator<=>(const Link&) const = default;
};
using Route = boost::container::small_vector<Link, 2>;

/// Equal slices. Chips are numbered slice after slice, and within a slice in row-major order:
///
///     "2x4":  0 - 1 - 2 - 3      The route from 0 to 6 is 0, 4, 5, 6: the first axis first.
///             |   |   |   |
///             4 - 5 - 6 - 7      "2x4:2" adds the chips 8 to 15, which DCN joins to these.
class Topology {
 public:
  /// One chip.
  Topology() = default;
  /// Reads "2x4", "4x4x4", or "2x4:3" for three slices. Throws unless `chip` can form it.
  static Topology parse(std::string_view text, const Generation& chip);
  /// The smallest usual slice that has `chips`, `slices` times over. Throws if no slice has.
  static Topology fitting(int chips, const Generation& chip, int slices = 1);

  /// As `parse` reads it.
  std::string str() const;
  const Shape& shape() const { return shape_; }
  int slices() const { return slices_; }
  int chipsPerSlice() const { return static_cast<int>(product(shape_)); }
  int chips() const { return slices_ * chipsPerSlice(); }
  int sliceOf(int chip) const { return chip / chipsPerSlice(); }
  Index coordinatesOf(int chip) const { return unflatten(chip % chipsPerSlice(), shape_); }
  bool wraps(size_t axis) const { return wraps_ >> axis & 1; }

  /// The signed steps along each axis between two chips of a slice, the shorter way round.
  Index offsetBetween(int source, int target) const;
  /// The links from one chip to another, taking the axes in order within a slice. Empty from a chip
  /// to itself.
  Route route(int source, int target) const;

  /// A folded topology, for traffic that repeats itself along each axis. Only the first `cell` of
  /// the slice is simulated. What leaves the cell on one side comes back on the other, so each of
  /// its links carries exactly what it would in the whole slice. Throws unless the cell tiles the
  /// slice.
  Topology foldedTo(const Shape& cell) const;
  bool isFolded() const { return !cell_.empty(); }
  /// In a folded topology: the chip of the cell that stands for `chip`, and its row-major position
  /// in the cell.
  int standInFor(int chip) const;
  int positionInCell(int chip) const;

 private:
  Topology(Shape shape, int slices, const Generation& chip);

  Index placeInCell(int chip) const;

  Shape shape_{1};
  Shape cell_;
  int slices_ = 1;
  unsigned wraps_ = 0;  ///< A bit for each axis.
};

/// The sizes in a text such as "4x4x8". Empty if it is anything else.
Shape parseSliceShape(std::string_view text);

}  // namespace tpusim::isa
