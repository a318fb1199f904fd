// `--check-passes` runs the kernel after each of the user's passes, and prints what the pass did to
// the cycles and to the output bits:
//
//     pass                      cycles    change  bits
//     (none)                     1,204
//     canonicalize               1,204         0  same
//     func.func(my-pass)         1,180       -24  CHANGED
#pragma once

#include <cstdio>

#include "tools/run_kernel/source.h"

namespace tpusim::cli {

/// Prints the table to `out`. Returns the differences caused by the first pass that changed a bit,
/// or an empty string if no pass did.
std::string checkPasses(const Source& source, const Options& options,
                        const std::vector<runtime::Array>& inputs, FILE* out);

}  // namespace tpusim::cli
