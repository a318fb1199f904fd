// Decides on what grounds each candidate of a block may be factored, and does it.
//
// The unit of work is a *run*: consecutive operations that write nothing, and the store that ends
// them, if one does. All its tests go at its end, where every scale is known and memory is still
// as it was. So an unrolled loop over blocks needs only one guard:
//
//     cf.assert (the declared ranges hold)
//     scf.if (the condition holds) { the run, factored } else { the run as it was }
#pragma once

#include "compiler/mx/candidate.h"

namespace tpusim::compiler {

struct HoistOptions {
  /// The codes that the user promises, for the left and for the right operand.
  std::array<std::optional<mx::CodeRange>, 2> declared;
  bool force = false;
};

enum class Grounds : uint8_t { kNone, kProven, kDeclared, kGuarded, kForced };

struct HoistPlan {
  MxCandidate candidate;
  Grounds grounds;
  /// Those grounds, or the obstacle, in words.
  std::string reason;
};

/// For the candidates that lie directly in `block`, in order. Changes nothing.
std::vector<HoistPlan> planHoists(mlir::Block& block, const isa::Generation& chip,
                                  const HoistOptions& options);

enum class Fallback : uint8_t {
  kDirect,
  kEmpty,  ///< Wrong if a guard fails. This is for timing the path on which all pass.
};

/// Carries out what `planHoists` gave, which is no longer valid afterwards.
void applyHoists(ArrayRef<HoistPlan> plans, const HoistOptions& options, Fallback fallback);

}  // namespace tpusim::compiler
