// Decides for each candidate matmul of a block why it may be rewritten into the factored form, and
// rewrites it.
//
// The rewrite works on a *run*: consecutive operations that write no memory, together with the
// store that follows them, if there is one. All the run-time tests go at the end of the run, where
// every scale is known and memory is still unchanged. An unrolled loop over many blocks therefore
// needs only one guard:
//
//     cf.assert (the declared ranges hold)
//     scf.if (the condition holds) { the run, factored } else { the run as it was }
#pragma once

#include "compiler/mx/candidate.h"

namespace tpusim::compiler {

struct HoistOptions {
  /// The ranges of scale codes that the user promises, for the left and for the right operand.
  std::array<std::optional<mx::CodeRange>, 2> declared;
  bool force = false;
};

/// Why a rewrite keeps the bits: the compiler has proven it, the user has declared the ranges, a
/// run-time guard checks them, or the user has forced the rewrite regardless.
enum class Justification : uint8_t { kNone, kProven, kDeclared, kGuarded, kForced };

struct HoistPlan {
  MxCandidate candidate;
  Justification justification;
  /// The justification in words or, if there is none, the obstacle.
  std::string reason;
};

/// Plans the rewrite of each candidate that lies directly in `block`, in order. It changes nothing.
std::vector<HoistPlan> planHoists(mlir::Block& block, const isa::Generation& chip,
                                  const HoistOptions& options);

enum class Fallback : uint8_t {
  kDirect,
  kEmpty,  ///< Wrong if a guard fails. This is for timing the path on which all pass.
};

/// Carries out the plans from `planHoists`. They are invalid afterwards.
void applyHoists(ArrayRef<HoistPlan> plans, const HoistOptions& options, Fallback fallback);

}  // namespace tpusim::compiler
