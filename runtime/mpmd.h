// Compiles the text of a program that spans several meshes into an executable.
#pragma once

#include <functional>

#include "compiler/common/options.h"
#include "runtime/executable.h"

namespace tpusim::runtime {

struct MpmdOptions {
  /// `after_pass` also gets the module after each MPMD pass.
  compiler::CompileOptions compile;
  /// Empty for the smallest usual one.
  std::string topology;
  /// Receives each line that says why a value is on its mesh.
  std::function<void(const std::string& line)> explain;
};

/// `name` is for messages.
Executable compileMpmd(std::string_view contents, const std::string& name,
                       const mpmd::Config& config, const MpmdOptions& options);

}  // namespace tpusim::runtime
