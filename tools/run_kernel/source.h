// The kernel that the command line names. It is read once, and can be compiled many times with
// different passes.
#pragma once

#include <span>

#include "runtime/mpmd.h"
#include "tools/run_kernel/options.h"

namespace tpusim::cli {

class Source {
 public:
  Source(const Options& options, std::vector<Shape> input_shapes);

  /// The source for other options. If they name the same file, its contents are reused, because a
  /// pipe cannot be read twice.
  Source with(const Options& options) const;

  runtime::Executable compile(std::span<const std::string> passes) const;
  /// Compiles with all the passes, and writes each stage into the folder of `--dump-passes` if that
  /// flag was given. `explain` receives the lines of `--mpmd-explain`.
  runtime::Executable compileAndDump(const std::function<void(const std::string&)>& explain) const;

  /// Whether it is a program over several meshes, which only `compileAndDump` takes.
  bool isMpmd() const;

 private:
  Source(const Options& options, std::vector<Shape> input_shapes, std::string contents);

  compiler::CompileOptions compileOptions(std::span<const std::string> passes) const;

  const Options& options_;
  std::vector<Shape> input_shapes_;
  std::string contents_;
};

}  // namespace tpusim::cli
