// The layouts that memory and the MXU dictate. Layout assignment meets them, and the lowering
// relies on them.
#pragma once

#include "compiler/layout/layout.h"
#include "compiler/memory/ref_view.h"

namespace tpusim::compiler {

/// The layout that `tpu-assign-layouts` gave the result of `op`.
Layout layoutOf(Operation* op, int sublanes);
/// The layout for `value` in the attribute `name` of `op`.
Layout layoutIn(Operation* op, StringRef name, Value value, int sublanes);

/// How the rows of a VMEM access map to lines.
enum class RowMode : uint8_t {
  kTiles,   ///< A vreg is whole tiles, so a dynamic start must be a multiple of the tile.
  kLinear,  ///< The buffer is one tile wide, so consecutive rows are consecutive in memory.
  kSingle,  ///< One row of 32-bit elements, which a strided access reaches wherever it is.
};
RowMode rowModeOf(const RefView& view);

/// Whether the strides of an access skip lanes or slots, which no instruction can.
bool splitsLines(const RefView& view);
/// The view with the elements that such strides skip.
RefView withoutGaps(RefView view);

/// The layout that Mosaic gives a load or a store. Every element keeps the position within its line
/// that it has in memory.
Layout layoutOfAccess(const RefView& view, int sublanes, Operation* user);
/// Whether a load repeats its one row over all sublanes, with a stride of 0. Mosaic does that for
/// a 32-bit row of at most 128 columns, which makes a later broadcast of the row free.
bool loadsReplicatedRow(const RefView& view, int sublanes);
/// Whether `layout` also keeps the positions in a line. The access can then use it, by reading or
/// writing its lines in another order.
bool canAccess(const RefView& view, const Layout& layout, Operation* user);

/// If the only user of a load is a reshape that stacks short runs of rows into whole vregs, returns
/// that reshape, and otherwise null. Strided loads can then read the reshape's result directly. An
/// example is keys stored in pairs, where [1024, 2, 512] becomes [2048, 512].
vector::ShapeCastOp reshapeReadBy(Operation* load, int sublanes);

struct MatmulLayouts {
  Layout lhs;
  Layout rhs;             ///< The contracted axis as rows.
  Layout rhs_transposed;  ///< The contracted axis as columns, which a push can also take.
  Layout result;
};
/// The last free axis and the last contracted axis of each operand lie in vregs.
MatmulLayouts layoutsOf(tpu::MatmulOp matmul, int sublanes);

}  // namespace tpusim::compiler
