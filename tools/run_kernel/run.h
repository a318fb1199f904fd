// The command that names a kernel, or a program over several meshes.
#pragma once

#include "tools/run_kernel/console.h"
#include "tools/run_kernel/options.h"

namespace tpusim::cli {

/// Compiles, runs and reports. A difference in the outputs is returned, and all else is thrown.
ExitStatus runKernel(const Options& options);

}  // namespace tpusim::cli
