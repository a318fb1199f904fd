// Finds the fewest strided loads or stores that access given lines of VMEM.
#pragma once

#include <optional>

#include "compiler/lower/emitter.h"

namespace tpusim::compiler {

/// The lines that one load or store accesses. If bit s of `sublanes` is set, sublane s is at line
/// `offset + s * stride`.
struct StridedAccess {
  int64_t offset;
  int64_t stride;
  uint32_t sublanes;

  auto operator<=>(const StridedAccess&) const = default;
};
using StridedAccesses = boost::container::small_vector<StridedAccess, 2>;

/// For each sublane of a vreg, its line, if it has one.
using LineMap = boost::container::small_vector<std::optional<int64_t>, 16>;

/// Covers the lines with strided accesses. Each access takes all the sublanes that one stride can
/// reach. Lines in the same bank need separate instructions, and that is the cost of a bank
/// conflict.
StridedAccesses cover(const LineMap& lines, const isa::Generation& chip);

/// Emits loads and stores of lines that are counted from `base` in `buffer`.
struct LinePort {
  Emitter& emitter;
  Operand buffer;
  Operand base;

  /// Sublanes that no access covers are zero.
  Operand load(const StridedAccesses& accesses) const;
  void store(const StridedAccesses& accesses, Operand value, Operand mask = isa::kAllOnes) const;
};

}  // namespace tpusim::compiler
