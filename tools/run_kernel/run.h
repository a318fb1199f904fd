// `run-kernel`'s main job: to compile, run and report on a kernel or a program. The parts of the
// command:
//
//     options.h        parses the command line
//     source.h         reads the kernel and compiles it
//     inputs.h         reads the input arrays, or makes random ones
//     compare.h        compares the outputs with `--expect`
//     check_passes.h   `--check-passes`
//     views.h          pages and traces
//     debugger/        `--debug`
//     tables/          the commands that describe devices and need no kernel
#pragma once

#include "tools/run_kernel/console.h"
#include "tools/run_kernel/options.h"

namespace tpusim::cli {

/// Returns `kKernelIsWrong` if the outputs differ from the expected ones. Every other failure is
/// thrown as an `Error`.
ExitStatus runKernel(const Options& options);

}  // namespace tpusim::cli
