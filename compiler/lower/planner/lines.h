// The fewest loads or stores that reach given lines of VMEM.
#pragma once

#include <optional>

#include "compiler/lower/emitter.h"

namespace tpusim::compiler {

/// What one instruction reaches: sublane s at line `offset + s * stride`, if its bit is set.
struct Lines {
  int64_t offset;
  int64_t stride;
  uint32_t sublanes;

  auto operator<=>(const Lines&) const = default;
};
using Reaches = boost::container::small_vector<Lines, 2>;

/// For each sublane of a vreg, its line, if it has one.
using LineMap = boost::container::small_vector<std::optional<int64_t>, 16>;

/// Each instruction takes all the sublanes that one stride leads to. Lines in one bank need an
/// instruction each, and that is what a bank conflict costs.
Reaches cover(const LineMap& lines, const isa::Generation& chip);

/// Lines count from `base` in `buffer`.
struct LinePort {
  Emitter& emitter;
  Operand buffer;
  Operand base;

  /// The other sublanes are zero.
  Operand load(const Reaches& reaches) const;
  void store(const Reaches& reaches, Operand value, Operand mask = isa::kAllOnes) const;
};

}  // namespace tpusim::compiler
