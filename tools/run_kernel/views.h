// `--html`, `--against`, `--trace` and `--xprof`.
#pragma once

#include "runtime/session.h"
#include "tools/run_kernel/source.h"

namespace tpusim::cli {

/// The options of the second run of a page. Throws if `--against` is malformed.
Options optionsAgainst(const Options& options);

/// Writes the files that the options ask for. `inputs` are those of `run`.
void writeViews(runtime::Result& run, const std::vector<runtime::Array>& inputs,
                const Source& source, const Options& options);

}  // namespace tpusim::cli
