// Lookups along one axis of a table, as `take` and `take_along_axis` make them, and their
// gradients.
//
// Each index is compared with every position of that axis, and a reduction keeps the match. That is
// the natural cost of picking a label's logit, and far more than a real embedding lookup takes.
#pragma once

#include "compiler/tile/builder.h"

namespace tpusim::tile {

/// In StableHLO's terms. "Picked" is a gather's result, or a scatter's updates.
struct LookupAxes {
  /// The axes of the picked array that run along the table's own.
  Shape window;
  /// Of the table. Each must list the one axis that is looked up.
  Shape collapsed;
  Shape indexed;
  Shape table_batch;
  Shape indices_batch;
  int64_t index_vector = 0;
};

/// Both throw for any other kind of gather or scatter.
Id gather(GraphBuilder& builder, Graph& graph, Id table, Id indices, const LookupAxes& axes,
          const Shape& picked);
Id scatterAdd(GraphBuilder& builder, Graph& graph, Id table, Id indices, Id updates,
              const LookupAxes& axes);

}  // namespace tpusim::tile
