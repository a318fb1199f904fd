// Finds the MLIR modules in text that was pasted from a log, a notebook or a chat.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tpusim::compiler {

inline bool isBytecode(std::string_view contents) { return contents.starts_with("ML\xefR"); }

struct ModuleText {
  /// The text, with everything outside the modules replaced by blanks, so that lines and columns
  /// keep their numbers.
  std::string text;
  /// The line on which each module starts.
  std::vector<int> lines;
};

/// Blanks what comes before the first module or alias and after the last. A text that has no
/// `module`, or operations outside one, is kept whole, and so is bytecode. Throws if its brackets
/// nest too deep.
///
///     I0412 09:31:07.18 lower.py:12] module @jit_f {      ->                 module @jit_f {
///       func.func @main(...) { ... }                           func.func @main(...) { ... }
///     } loc(#loc)                                            } loc(#loc)
///     #loc = loc(unknown)                                    #loc = loc(unknown)
///     Compiled in 0.3 s
ModuleText findModules(std::string_view contents, const std::string& name);

}  // namespace tpusim::compiler
