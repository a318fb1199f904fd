// Work that may crash, hang or take all memory, done where that harms nobody.
//
// MLIR's readers trust their input: a damaged count in bytecode makes one write past the end of a
// table. The library may live in someone else's process, so it lets a copy of itself go first.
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
