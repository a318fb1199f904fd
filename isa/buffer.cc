#include "isa/buffer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <bit>

#include "isa/instruction.h"

namespace tpusim::isa {
namespace {

int64_t rowsOf(const Buffer& buffer) {
  const Shape& shape = buffer.type.shape;
  return buffer.tiling.axes == 1 ? ceilDiv(shape.back(), TensorCore::kLanes)
                                 : shape[shape.size() - 2];
}

/// The lines that one matrix of the tiled axes occupies.
int64_t linesPerPlane(const Buffer& buffer) {
  return ceilDiv(rowsOf(buffer), buffer.tiling.rows) * buffer.linesPerTileRow();
}

}  // namespace

std::string_view nameOf(Space space) {
  constexpr EnumArray<Space, std::string_view> kNames = {
      {"hbm", "vmem", "smem", "sflag", "subcore_vmem", "shared_vmem"}};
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
  return linesPerTile() * (tiling.axes == 1 ? 1 : ceilDiv(type.shape.back(), TensorCore::kLanes));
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
  const int64_t column_tile = tiling.axes == 1 ? 0 : index.back() / TensorCore::kLanes;
  const int64_t row = tiling.axes == 1 ? index.back() / TensorCore::kLanes : index[untiled];
  // Tiles and words hold a power of two of rows, and this is too hot for divisions.
  const int per_tile = std::countr_zero(static_cast<unsigned>(tiling.rows));
  const int per_word = 5 - std::countr_zero(static_cast<unsigned>(bitsOf(type.format)));
  const int64_t tiles_across =
      tiling.axes == 1 ? 1 : ceilDiv(type.shape.back(), TensorCore::kLanes);
  const int64_t tiles_down = (rowsOf(*this) + tiling.rows - 1) >> per_tile;
  const int64_t tile = (plane * tiles_down + (row >> per_tile)) * tiles_across + column_tile;
  return {.line = (tile * tiling.rows + (row & (tiling.rows - 1))) >> per_word,
          .lane = static_cast<int>(index.back() % TensorCore::kLanes),
          .slot = static_cast<int>(row & lowBits(per_word))};
}

int64_t Buffer::bytes() const {
  if (tiling.axes == 0) return 4 * product(type.shape);
  const Shape untiled(type.shape.begin(), type.shape.end() - tiling.axes);
  return product(untiled) * linesPerPlane(*this) * TensorCore::kLanes * 4;
}

/// Mosaic tiles SMEM as it does VMEM. It is assumed that no tile there is over 8 rows of words.
int64_t Buffer::chipBytes() const {
  if (space == Space::kVmem) return bytes();
  // The first axis of a window counts its copies.
  const size_t first = role == Role::kInput || role == Role::kOutput ? 1 : 0;
  if (space != Space::kSmem || type.shape.size() <= first || role == Role::kInternal)
    return payloadBytes();
  Buffer tiled = *this;
  tiled.tiling.axes = type.shape.size() - first == 1 ? 1 : 2;
  tiled.tiling.rows = packingOf(type.format);
  while (tiled.tiling.rows < std::min<int64_t>(rowsOf(tiled), 8)) tiled.tiling.rows *= 2;
  return tiled.bytes();
}

}  // namespace tpusim::isa
