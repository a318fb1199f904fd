// Runs work that may crash, hang or exhaust memory in a child process.
//
// MLIR's readers trust their input, and a damaged count in bytecode can make them write past the
// end of a table. The library may be running inside the user's Python process, so a forked copy of
// the process reads the file first.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>

namespace tpusim::compiler {

/// Runs `work` in a forked process, with memory and time in proportion to `input_bytes`. Returns
/// what it returned, or nothing if it did not survive. An `Error` that it throws is thrown here.
std::optional<std::string> inChildProcess(size_t input_bytes,
                                          const std::function<std::string()>& work);

}  // namespace tpusim::compiler
