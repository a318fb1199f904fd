// How the debugger prints the state of a core.
#pragma once

#include <functional>

#include "sim/inspect/value_table.h"

namespace tpusim::cli {

/// A name with ranges for its first axes, as in "in0[1, 0:8]". An axis without a range is selected
/// whole.
struct Selection {
  std::string name;
  std::vector<std::string> ranges;

  static Selection parse(std::string_view text);
  /// Throws unless the ranges fit the shape.
  sim::Region regionIn(const Shape& shape) const;
};

/// A line for each row of the region. Of a long row, or of many rows, only the first are shown.
std::string rowsText(const sim::Region& region,
                     const std::function<std::string(const Index&)>& element);

/// The contents of a register such as "s3", "m0", "v12" or "v12.bf16". Empty if there is no
/// register of that name.
std::optional<std::string> registerText(sim::CoreView core, const isa::Generation& chip,
                                        const Selection& selection);
/// The contents of a buffer, given by its name or as "b3". `holder_of_hbm` is the first core of the
/// chip, which holds the buffers in HBM. Empty if there is no such buffer.
std::optional<std::string> bufferText(const isa::Program& program, sim::CoreView core,
                                      sim::CoreView holder_of_hbm, const Selection& selection);
std::string buffersText(const isa::Program& program);
std::string semaphoresText(sim::CoreView core);
std::string copiesText(const isa::Program& program, std::span<const sim::Transfer> copies);

}  // namespace tpusim::cli
