#include "sim/launch.h"

namespace tpusim::sim {

MxuNumerics mxuNumericsNamed(std::string_view name) {
  if (name != "fast" && name != "exact")
    badInput("the MXU's numerics must be fast or exact, not '{}'", name);
  return name == "fast" ? MxuNumerics::kFast : MxuNumerics::kExact;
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
