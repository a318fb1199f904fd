// Kernels as they would be after one change by their author. The runtime times them, for advice.
#pragma once

#include <functional>
#include <string>

#include "isa/program.h"

namespace tpusim::plan {

struct Variant {
  /// Such as "storage". docs/advice.md lists them.
  std::string kind;
  /// Variants with one subject are alternatives, of which only the best is worth naming.
  std::string subject;
  std::string location;
  /// What to change in the Python.
  std::string message;
  /// Not scheduled.
  isa::Program program;
};

/// What a launch has shown. It keeps changes that cannot pay from being compiled.
struct Symptoms {
  bool converts_types = false;
  bool moves_data = false;
  bool waits_for_copies = false;
  /// No unit is nearly always busy, or blocks are fetched more than once.
  bool has_slack = false;
};

/// Compiles each change that applies to one kernel, and gives it to `take`. Those that the compiler
/// refuses are left out.
using VariantMaker = std::function<void(const Symptoms&, const std::function<void(Variant)>& take)>;

}  // namespace tpusim::plan
