// `--check-passes`:
//
//     pass                      cycles    change  bits
//     (none)                     1,204
//     canonicalize               1,204         0  same
//     func.func(my-pass)         1,180       -24  CHANGED
#pragma once

#include <cstdio>

#include "tools/run_kernel/source.h"

namespace tpusim::cli {

/// Prints the table to `out`. Returns what the first pass to change a bit changed, or nothing.
std::string checkPasses(const Source& source, const Options& options,
                        const std::vector<runtime::Array>& inputs, FILE* out);

}  // namespace tpusim::cli
