// The memory that a program names, and how elements sit in it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "isa/format.h"
#include "isa/shape.h"

namespace tpusim::isa {

/// `kVmem` is a TensorCore's. A SparseCore has one `kSubcoreVmem` in each vector subcore, and one
/// `kSharedVmem` for all its subcores. Those two have no tiles here, and are addressed by element.
enum class Space : uint8_t { kHbm, kVmem, kSmem, kSemaphore, kSubcoreVmem, kSharedVmem, kCount };
constexpr bool isSparseCoreVmem(Space space) {
  return space == Space::kSubcoreVmem || space == Space::kSharedVmem;
}
std::string_view nameOf(Space space);

/// What a buffer is for. Reports list buffers in this order.
enum class Role : uint8_t { kInput, kOutput, kScratch, kInternal, kCount };
std::string_view nameOf(Role role);

struct ArrayType {
  Format format = Format::kNone;
  Shape shape;

  /// Such as "bf16[256,512]".
  std::string str() const;
  bool operator==(const ArrayType&) const = default;
};

/// Where an element is: a line of 128 words, a word of it, and a field of that word.
struct Place {
  int64_t line;
  int lane;
  int slot;
};

/// The last two axes are cut into tiles of `rows` by 128, stored in row-major order. In a tile,
/// adjacent rows share a word, the lowest row in the low bits. In bf16[16,256] with tiles of 8
/// rows:
///
///     lines 0-3:  rows 0-7,  columns 0-127      lines 4-7:   rows 0-7,  columns 128-255
///     lines 8-11: rows 8-15, columns 0-127      lines 12-15: rows 8-15, columns 128-255
///
/// With one tiled axis, that axis is first folded into rows of 128. With none, as in SMEM, elements
/// take a word each, in row-major order.
struct Tiling {
  int axes = 0;
  int rows = 1;
};

struct Buffer {
  std::string name;
  Space space = Space::kVmem;
  Role role = Role::kScratch;
  ArrayType type;
  Tiling tiling;
  /// The pipeline's buffers have a first axis that counts their copies; others have one copy.
  int copies = 1;
  /// For HBM: which operand of the launch it starts as, and which result it becomes, or -1.
  /// Semaphores that have either outlive the launch, and the array holds a handle for each.
  int input = -1;
  int output = -1;
  /// Whether it is a *control input*: its contents can affect a branch, an address or the size of a
  /// DMA. A timing-only run needs the values of these buffers and of no others.
  bool is_control_input = false;
  /// If this is a *view* of another buffer in a different shape or element width, that buffer's
  /// number. Otherwise -1. A view has no memory of its own, and only boxes refer to it.
  int view_of = -1;
  /// Whether this is an operand or a result that XLA keeps in VMEM. On the chip, the kernel's
  /// window would be the array itself, so the pipeline's copies of it take no time.
  bool in_vmem = false;
  /// Whether this is an operand or a result in the host's memory. It is stored like one in HBM, but
  /// its copies cross the link to the host.
  bool on_host = false;
  /// Whether this is SMEM of a scalar subcore, which its vector subcores reach by copies.
  bool of_scalar_subcore = false;
  /// Whether the buffer is out of scope when the use of its memory peaks. It then shares space with
  /// larger buffers, and adds nothing to the peak.
  bool off_peak = false;
  /// Whether these are regular semaphores, to which a copy adds 1. To a DMA semaphore, a copy adds
  /// its size in bytes.
  bool regular = false;
  /// For the barrier semaphore, which outlives the launch too: its `collective_id`. Otherwise -1.
  int barrier = -1;

  bool outlivesLaunch() const {
    return space == Space::kSemaphore && (input >= 0 || output >= 0 || barrier >= 0);
  }

  /// Lines from one index to the next along an untiled axis of a tiled buffer.
  int64_t linesPerStep(size_t axis) const;
  int64_t linesPerTile() const { return tiling.rows / packingOf(type.format); }
  /// Lines from one row of tiles to the next.
  int64_t linesPerTileRow() const;
  /// Only for tiled buffers.
  Place placeOf(const Index& index) const;

  /// The size of all its copies, with padding.
  int64_t bytes() const;
  /// The size that it would have on the chip. This differs from `bytes` for SMEM, which the chip
  /// packs and pads and the model does not.
  int64_t chipBytes() const;
  /// The size of all its copies, without padding.
  int64_t payloadBytes() const { return ceilDiv(product(type.shape) * bitsOf(type.format), 8); }
};

}  // namespace tpusim::isa
