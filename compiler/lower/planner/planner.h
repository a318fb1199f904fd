// The one planner for data movement. A relayout, slice, broadcast, concatenation, reshape, roll or
// transpose says where each element of its result comes from, and the planner finds instructions.
//
// It works a strip at a time. For a strip of the result, the layout's map gives the elements, the
// route gives their origin, and the inverse of the source's map gives a vreg, a strip and a lane.
// Pieces that come from one vreg by one lane movement are fetched together; see assemble.h.
// What needs no movement emits nothing. Lanes cross to another axis only through `orient`.
#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include "compiler/lower/emitter.h"
#include "compiler/lower/tiles.h"

namespace tpusim::compiler {

/// Where an element of the result comes from.
struct Origin {
  const Tiles* source;
  Index element;
  /// How many elements from here along the result's columns go on along the source's columns; or
  /// `kSameElement` if they are all this one.
  int64_t run;
};
constexpr int64_t kSameElement = 0;

using Route = llvm::function_ref<Origin(const Index&)>;

/// Builds a vector from sources of its own width, each of which has been through `orient`. A mask
/// that had to move comes back as a vreg; see `asMask`.
Tiles gather(Emitter& emitter, const Shape& shape, const Layout& layout, Route route);

/// Transposes `source`, if need be, so that its lanes run along the axis that those of the result
/// will. `sources[i]` is the axis of `source` that axis i of the result walks, or `kNoAxis`.
Tiles orient(Emitter& emitter, const Tiles& source, const Layout& result, const Shape& sources);

/// The same vector in another layout.
Tiles relayout(Emitter& emitter, const Tiles& source, const Layout& layout);

/// The same vregs as a vector of another shape, in a layout that `regrouped` gave.
Tiles renamed(const Tiles& source, const Shape& shape, const Layout& layout);

/// Unpacks or packs each vreg into `layout`, which must be `Layout::resized` of the source's.
Tiles widen(Emitter& emitter, const Tiles& source, const Layout& layout, Format from, Format to);
Tiles narrow(Emitter& emitter, const Tiles& source, const Layout& layout, Format from, Format to);
Tiles narrowMasks(Emitter& emitter, const Tiles& source, const Layout& layout);

}  // namespace tpusim::compiler
