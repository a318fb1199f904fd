// The exit status of `run-kernel`, and its output of errors and JSON.
#pragma once

#include <cstdio>

#include "isa/error.h"
#include "isa/files.h"

namespace tpusim::cli {

enum ExitStatus : uint8_t { kSuccess = 0, kKernelIsWrong = 1, kCannotRun = 2 };

/// Prints a message to standard error. A failure to write it is ignored, since the exit status
/// still reports the problem.
inline void complain(std::string_view message) {
  std::fflush(stdout);
  const std::string line =
      fmt::format("run-kernel: {}{}", message, message.ends_with('\n') ? "" : "\n");
  std::fwrite(line.data(), 1, line.size(), stderr);
}

/// Writes JSON to a file, or to standard output if `path` is "-".
inline void emitJson(const std::string& text, const std::string& path) {
  path == "-" ? fmt::print("{}", text) : writeFile(path, text);
}

}  // namespace tpusim::cli
