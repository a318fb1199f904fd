#include "sim/launch.h"

namespace tpusim::sim {

MxuNumerics mxuNumericsNamed(std::string_view name) {
  if (name != "fast" && name != "exact")
    badInput("the MXU's numerics must be fast or exact, not '{}'", name);
  return name == "fast" ? MxuNumerics::kFast : MxuNumerics::kExact;
}

}  // namespace tpusim::sim
