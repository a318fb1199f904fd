// The options of a compilation. This header exposes no MLIR types.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "isa/shape.h"

namespace tpusim::compiler {

/// Who made a module.
enum class Provenance : uint8_t {
  kFile,         ///< It may be damaged in any way, so a child process reads it first.
  kThisProcess,  ///< JAX or tpusim has just made it. If it cannot be read, that is our gap.
};

/// Receives the progress of a step, such as compiling, over the kernels of a program. It may throw
/// to stop the work.
using Progress = std::function<void(std::string_view step, size_t done, size_t count)>;

/// A pass that the user adds.
struct UserPass {
  /// A pass pipeline in MLIR's syntax or, if `rewrite` is set, the name of that function.
  std::string name;
  /// A function from the text of the module to its new text.
  std::function<std::string(const std::string&)> rewrite;
};

struct CompileOptions {
  /// A generation or a device file. Empty for the one that the input names, or else the default.
  std::string device;
  /// Compat mode: on, off or all.
  std::string compat = "on";
  /// How to choose layouts: mosaic or best.
  std::string layouts = "mosaic";
  /// Passes to run after the import.
  std::vector<UserPass> passes;
  /// The shapes of the input arrays. Only bare Mosaic needs them.
  std::vector<Shape> input_shapes;
  /// Receives the module after each pass.
  std::function<void(std::string_view pass, const std::string& text)> after_pass;
  Provenance provenance = Provenance::kFile;
  /// XLA's flags, as `LIBTPU_INIT_ARGS` holds them. See xla_flags.h for those that matter.
  std::string xla_flags;
  /// False if the caller checks that the arrays fit in HBM, as part of a whole program.
  bool checks_hbm = true;
  /// Whether the programs get their `debug_info`. It changes no instruction.
  bool with_debug_info = false;

  /// Whether even a module of nothing but kernels is compiled as a whole program.
  bool is_program = false;
  /// For a program's collectives: the topology, and by mesh the chip of each device. Empty for the
  /// smallest usual slice, and for device i on chip i.
  std::string topology;
  std::vector<std::vector<int>> chips;
  Progress progress;
};

}  // namespace tpusim::compiler
