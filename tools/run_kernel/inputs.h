// From the files on the command line, or from a seed, to a kernel's operands.
#pragma once

#include "tools/arrays/stored_array.h"

namespace tpusim::cli {

/// Within a file, arrays whose names differ only in a final number go by that number.
std::vector<arrays::StoredArray> readInputs(const std::vector<std::string>& paths,
                                            std::vector<Warning>& warnings);

/// Checks the shapes and converts the types.
std::vector<driver::Array> bindInputs(const std::vector<arrays::StoredArray>& stored,
                                      const driver::Executable& executable,
                                      std::vector<Warning>& warnings);

/// The same on every host. For a timing-only run, only those that steer get any bytes.
std::vector<driver::Array> randomInputs(const driver::Executable& executable, uint64_t seed,
                                        bool timing_only, std::vector<Warning>& warnings);

}  // namespace tpusim::cli
