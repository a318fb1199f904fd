// Writes the files that `--html`, `--against`, `--trace` and `--xprof` ask for.
#pragma once

#include "runtime/session.h"
#include "tools/run_kernel/source.h"

namespace tpusim::cli {

/// The options of the run that `--against` compares with. Throws if that flag is malformed.
Options optionsAgainst(const Options& options);

/// `inputs` are the arrays that `run` was given.
void writeViews(runtime::Result& run, const std::vector<runtime::Array>& inputs,
                const Source& source, const Options& options);

}  // namespace tpusim::cli
