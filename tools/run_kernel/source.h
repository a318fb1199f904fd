// The kernel that the command line names, ready to be compiled with any of its passes.
#pragma once

#include <span>

#include "runtime/mpmd.h"
#include "tools/run_kernel/options.h"

namespace tpusim::cli {

class Source {
 public:
  Source(const Options& options, std::vector<Shape> input_shapes);

  /// For other options. The same file is not read again, as it may be a pipe.
  Source with(const Options& options) const;

  runtime::Executable compile(std::span<const std::string> passes) const;
  /// With all the passes, writing each stage into the folder of `--dump-passes` if there is one.
  /// `explain` receives the lines of `--mpmd-explain`.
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
