#include "sim/core/mxu.h"

#include <algorithm>

#include "sim/simd/simd.h"

namespace tpusim::sim {
namespace {

using isa::kLanes;
using simd::kPanelColumns;

/// Rows in a vreg of 2-bit elements on 16 sublanes.
constexpr int kMostRows = 256;

hwy::AlignedFreeUniquePtr<float[]> zeros(int count) {
  auto values = hwy::AllocateAligned<float>(count);
  if (!values) throw std::bad_alloc();
  std::fill_n(values.get(), count, 0.0F);
  return values;
}

}  // namespace

Mxu::Mxu(int side, VregPool& pool)
    : side_(side),
      pool_(&pool),
      staged_{zeros(side * side)},
      current_{zeros(side * side)},
      left_(zeros(kMostRows * side)) {}

float& Mxu::staged(int row, int column) {
  return staged_.panels[(column / kPanelColumns * side_ + row) * kPanelColumns + column % kPanelColumns];
}

bool Mxu::push(isa::Format format, Row vregs, bool transposed) {
  const int packing = isa::packingOf(format);
  const int strips = packing * pool_->sublanes();
  if (staged_.pushed + strips > side_) return false;
  const int width = vregs[1] ? 2 * kLanes : kLanes;
  for (int strip = 0; strip < strips; ++strip) {
    alignas(64) float values[2 * kLanes];
    for (int first = 0; first < width; first += kLanes) {
      simd::mxuOperand(format, strip % packing, sublaneOf(vregs[first / kLanes], strip / packing),
                       values + first, kLanes);
    }
    const int position = staged_.pushed++;
    if (transposed) {
      float* column = &staged(0, position);
      for (ptrdiff_t i = 0; i < width; ++i) column[i * kPanelColumns] = values[i];
    } else {
      for (int i = 0; i < width; i += kPanelColumns) {
        std::copy_n(values + i, kPanelColumns, &staged(position, i));
      }
    }
  }
  staged_.depth = transposed ? width : staged_.pushed;
  staged_.columns = transposed ? staged_.pushed : width;
  return true;
}

void Mxu::latch() {
  for (int column = staged_.columns; column % kLanes != 0; ++column) {
    for (int row = 0; row < staged_.depth; ++row) staged(row, column) = 0;
  }
  std::swap(staged_, current_);
  staged_.pushed = staged_.depth = staged_.columns = 0;
}

void Mxu::multiply(isa::Format format, Row vregs, VregQueue& results) {
  const int packing = isa::packingOf(format);
  const int sublanes = pool_->sublanes();
  const int rows = packing * sublanes;
  const int depth = std::min(current_.depth, vregs[1] ? 2 * kLanes : kLanes);
  for (int row = 0; row < rows; ++row) {
    for (int first = 0; first < depth; first += kLanes) {
      simd::mxuOperand(format, row % packing, sublaneOf(vregs[first / kLanes], row / packing),
                       &left_[row * side_ + first], kLanes);
    }
  }

  const int across = side_ / kLanes;
  const size_t start = results.size();
  for (int i = 0; i < packing * across; ++i) results.push_back(pool_->take());
  for (int tile = 0; tile < across; ++tile) {
    std::array<uint32_t*, kMostRows> lines;  // NOLINT(*-member-init): filled before it is read.
    for (int row = 0; row < rows; ++row) {
      const int queued = row / sublanes * across + tile;
      lines[row] = sublaneOf(results[start + queued], row % sublanes);
    }
    const int first_column = tile * kLanes;
    const int panels = first_column * side_;
    simd::multiply({.left = left_.get(),
                    .panels = &current_.panels[panels],
                    .rows = rows,
                    .depth = first_column < current_.columns ? depth : 0,
                    .side = side_,
                    .to_integer = !isa::isFloat(format),
                    .out = lines.data()});
  }
}

}  // namespace tpusim::sim
