// `--html`, `--against` and `--trace`.
#pragma once

#include "tools/run_kernel/source.h"

namespace tpusim::cli {

/// The options of the second run of a page. Throws if `--against` is malformed.
Options optionsAgainst(const Options& options);

/// Writes the files that the options ask for. `inputs` are those of `run`.
void writeViews(const driver::Run& run, const std::vector<driver::Array>& inputs,
                const Source& source, const Options& options);

}  // namespace tpusim::cli
