// What lasts from one launch to the next in `run-kernel --debug`: where commands come from, the
// breakpoints, and how far to run.
#pragma once

#include <cstdio>
#include <istream>
#include <map>
#include <variant>

#include "isa/debug_info.h"

namespace tpusim::cli {

struct Breakpoint {
  /// A line, a grid step or a cycle.
  std::variant<isa::SourceLine, Index, int64_t> where;
  /// As the user typed it.
  std::string text;
};

enum class RunUntil : uint8_t { kNextBundle, kNextLine, kEndOfBlock, kBreakpoint, kEnd };

/// Thrown by the command `quit`, to end the run without a verdict.
struct Quit {};

struct Prompt {
  std::istream& commands;
  /// Whether a person is typing. Otherwise each command is printed before its answer.
  bool is_interactive;
  FILE* out;
  /// The breakpoints by number. Numbers start at 1.
  std::map<int, Breakpoint> breakpoints;
  int last_number = 0;
  RunUntil until = RunUntil::kNextBundle;
  /// An empty line repeats it, as in gdb.
  std::string last_command;
};

}  // namespace tpusim::cli
