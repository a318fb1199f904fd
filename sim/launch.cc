#include "sim/launch.h"

namespace tpusim::sim {

MxuNumerics mxuNumericsNamed(std::string_view name) {
  if (name == "auto") return MxuNumerics::kAuto;
  if (name == "fast") return MxuNumerics::kFast;
  if (name == "exact") return MxuNumerics::kExact;
  badInput("the MXU's numerics must be auto, fast or exact, not '{}'", name);
}

Races racesNamed(std::string_view name) {
  if (name == "fault") return Races::kFault;
  if (name == "warn") return Races::kWarn;
  badInput("races must be fault or warn, not '{}'", name);
}

FreshMemory freshMemoryNamed(std::string_view name) {
  if (name == "undefined") return FreshMemory::kUndefined;
  if (name == "zero") return FreshMemory::kZero;
  badInput("uninitialized memory must be undefined or zero, not '{}'", name);
}

}  // namespace tpusim::sim
