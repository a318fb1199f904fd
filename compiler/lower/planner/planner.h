// The one planner for data movement. A relayout, slice, broadcast, concatenation, reshape, roll or
// transpose says where each element of its result comes from, and the planner finds instructions.
//
// The planner works on one strip (a row of 128 elements) of the result at a time. The result's
// layout says which elements the strip holds, the *route* says where each comes from, and the
// inverse of the source's layout gives the vreg, strip and lane that hold it. Pieces that come from
// one vreg with the same lane movement are fetched together; see assemble.h. For example, `x[3:11]`
// of an f32[16,128] in the vregs A and B:
//
//     strips 0-4 of the result  <-  strips 3-7 of A      rotate A's sublanes by 5
//     strips 5-7 of the result  <-  strips 0-2 of B      rotate B's sublanes by 5, then one select
//
// A strip that is already in place emits nothing. Only `orient` can make the lanes run along
// another axis.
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

/// Builds a vector whose elements `route` finds. The sources must have the result's element width,
/// and must have been through `orient`. A mask that had to move is returned in a vreg; see
/// `asMask`.
Tiles gather(Emitter& emitter, const Shape& shape, const Layout& layout, Route route);

/// Transposes `source`, if need be, so that its lanes run along the axis that those of the result
/// will. `sources[i]` is the axis of `source` that axis i of the result walks, or `kNoAxis`.
Tiles orient(Emitter& emitter, const Tiles& source, const Layout& result, const Shape& sources);

/// The same vector in another layout.
Tiles relayout(Emitter& emitter, const Tiles& source, const Layout& layout);

/// Reinterprets the same vregs as a vector of another shape. `layout` must come from `regrouped`.
Tiles renamed(const Tiles& source, const Shape& shape, const Layout& layout);

/// Unpacks or packs each vreg into `layout`, which must be `Layout::resized` of the source's.
Tiles widen(Emitter& emitter, const Tiles& source, const Layout& layout, Format from, Format to);
Tiles narrow(Emitter& emitter, const Tiles& source, const Layout& layout, Format from, Format to);
Tiles narrowMasks(Emitter& emitter, const Tiles& source, const Layout& layout);

}  // namespace tpusim::compiler
