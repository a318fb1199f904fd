#include "isa/buffer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "isa/instruction.h"

namespace tpusim::isa {
namespace {

/// Lines in one index of all the untiled axes.
int64_t linesPerPlane(const Buffer& buffer) {
  const Shape& shape = buffer.type.shape;
  const int64_t rows =
      buffer.tiling.axes == 1 ? ceilDiv(shape.back(), kLanes) : shape[shape.size() - 2];
  return ceilDiv(rows, buffer.tiling.rows) * buffer.linesPerTileRow();
}

}  // namespace

std::string_view nameOf(Space space) {
  constexpr EnumArray<Space, std::string_view> kNames = {{"hbm", "vmem", "smem", "sflag"}};
  return kNames[space];
}

std::string_view nameOf(Role role) {
  constexpr EnumArray<Role, std::string_view> kNames = {{"input", "output", "scratch", "internal"}};
  return kNames[role];
}

std::string ArrayType::str() const {
  return fmt::format("{}[{}]", nameOf(format), fmt::join(shape, ","));
}

int64_t Buffer::linesPerTileRow() const {
  return linesPerTile() * (tiling.axes == 1 ? 1 : ceilDiv(type.shape.back(), kLanes));
}

int64_t Buffer::linesPerStep(size_t axis) const {
  int64_t lines = linesPerPlane(*this);
  for (size_t inner = axis + 1; inner + tiling.axes < type.shape.size(); ++inner) {
    lines *= type.shape[inner];
  }
  return lines;
}

Place Buffer::placeOf(const Index& index) const {
  const size_t untiled = type.shape.size() - tiling.axes;
  int64_t plane = 0;
  for (size_t axis = 0; axis < untiled; ++axis) plane = plane * type.shape[axis] + index[axis];
  const int64_t column_tile = tiling.axes == 1 ? 0 : index.back() / kLanes;
  const int64_t row = tiling.axes == 1 ? index.back() / kLanes : index[untiled];
  const int packing = packingOf(type.format);
  return {.line = plane * linesPerPlane(*this) + row / tiling.rows * linesPerTileRow() +
                  column_tile * linesPerTile() + row % tiling.rows / packing,
          .lane = static_cast<int>(index.back() % kLanes),
          .slot = static_cast<int>(row % packing)};
}

int64_t Buffer::bytes() const {
  if (tiling.axes == 0) return 4 * product(type.shape);
  const Shape untiled(type.shape.begin(), type.shape.end() - tiling.axes);
  return product(untiled) * linesPerPlane(*this) * kLanes * 4;
}

}  // namespace tpusim::isa
