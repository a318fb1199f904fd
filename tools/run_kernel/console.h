// What `run-kernel` says, and where.
#pragma once

#include <cstdio>

#include "isa/error.h"
#include "isa/files.h"

namespace tpusim::cli {

enum ExitStatus : uint8_t { kSuccess = 0, kKernelIsWrong = 1, kCannotRun = 2 };

/// If even this cannot be written, the exit status is all that is left to say it.
inline void complain(std::string_view message) {
  std::fflush(stdout);
  const std::string line =
      fmt::format("run-kernel: {}{}", message, message.ends_with('\n') ? "" : "\n");
  std::fwrite(line.data(), 1, line.size(), stderr);
}

/// To standard output if `path` is "-".
inline void emitJson(const std::string& text, const std::string& path) {
  path == "-" ? fmt::print("{}", text) : writeFile(path, text);
}

}  // namespace tpusim::cli
