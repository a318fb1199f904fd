// A variant is a kernel after one change that its author could make. The runtime times the variants
// to give advice.
#pragma once

#include <functional>
#include <string>

#include "isa/program.h"

namespace tpusim::plan {

struct Variant {
  /// The kind of change, such as "storage". docs/how-to/advice.md lists the kinds.
  std::string kind;
  /// Variants with the same subject are alternatives to each other, and only the best is reported.
  std::string subject;
  std::string location;
  /// What to change in the Python.
  std::string message;
  /// The changed kernel, not yet scheduled.
  isa::Program program;
};

/// What the report of a launch says about its bottlenecks. Changes that cannot help with any of
/// them are not compiled.
struct Bottlenecks {
  bool converts_types = false;
  bool moves_data = false;
  bool waits_for_copies = false;
  /// Whether no unit is close to fully busy, or blocks are fetched more than once.
  bool has_slack = false;
};

/// Compiles each change that applies to one kernel, and passes the result to `take`. Changes that
/// the compiler refuses are left out.
using VariantMaker =
    std::function<void(const Bottlenecks&, const std::function<void(Variant)>& take)>;

}  // namespace tpusim::plan
