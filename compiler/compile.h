// The compiler's entry point. No MLIR shows through it.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "isa/error.h"
#include "isa/generation.h"
#include "isa/program.h"

namespace tpusim::compiler {

/// Who made a module.
enum class Provenance : uint8_t {
  kFile,         ///< It may be damaged in any way, so a child process reads it first.
  kThisProcess,  ///< JAX or tpusim has just made it. If it cannot be read, that is our gap.
};

struct CompileOptions {
  /// A generation or a device file. Empty for the one that the input names, or else the default.
  std::string device;
  /// Compat mode: on, off or all.
  std::string compat = "on";
  /// How to choose layouts: mosaic or best.
  std::string layouts = "mosaic";
  /// Passes to run after the import, each in the syntax of MLIR's pass pipelines.
  std::vector<std::string> passes;
  /// Of the arrays that will be given. Only bare Mosaic needs them.
  std::vector<Shape> input_shapes;
  /// Receives the module after each pass.
  std::function<void(std::string_view pass, const std::string& text)> after_pass;
  Provenance provenance = Provenance::kFile;
  /// XLA's flags, as `LIBTPU_INIT_ARGS` holds them. See xla_flags.h for those that matter.
  std::string xla_flags;
  /// False if the caller checks that the arrays fit in HBM, as part of a whole program.
  bool bills_hbm = true;
};

/// Arrays are numbered: the module's inputs first, then the results of each launch in turn.
struct Launch {
  size_t kernel;
  std::vector<size_t> operands;
};

/// For each dimension of an array, the axes of the mesh that split it, the outermost first. Empty
/// if every device has all of it.
using Sharding = std::vector<Shape>;

/// What each device of a mesh runs. Its arrays are that device's parts.
struct CompiledModule {
  isa::Generation chip;
  /// Not scheduled, unless the input was a listing that is.
  std::vector<isa::Program> kernels;
  /// For `layouts` "best", each kernel again with Mosaic's layouts, which it has to beat. Otherwise
  /// empty.
  std::vector<isa::Program> baselines;
  std::vector<isa::ArrayType> inputs;
  std::vector<Launch> launches;
  std::vector<size_t> outputs;
  /// The positions among those of the booleans, which are true wherever their array is not zero.
  std::vector<size_t> masks;
  std::vector<Warning> warnings;
  /// All three are empty for one device.
  Shape mesh;
  std::vector<Sharding> input_shardings;
  std::vector<Sharding> output_shardings;
};

/// `contents` is StableHLO text, Mosaic as text or bytecode, the module after any pass, or a
/// listing. `name` is for messages.
CompiledModule compile(std::string_view contents, const std::string& name,
                       const CompileOptions& options);

/// For `std::bad_alloc` from any step of a compilation.
[[noreturn]] void outOfMemoryCompiling(std::string_view name);

/// The module that launches one program once. Throws unless `chip` can run it.
CompiledModule moduleOf(isa::Program program, isa::Generation chip);

/// Splits "a,b{x=1,y=2},func.func(c,d)" into "a", "b{x=1,y=2}", "func.func(c)" and "func.func(d)".
std::vector<std::string> splitPipeline(std::string_view pipeline);

/// Loads a shared library that defines `mlirGetPassPluginInfo`, and makes its passes known.
void loadPassPlugin(const std::string& path);

}  // namespace tpusim::compiler
