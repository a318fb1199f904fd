// The entry point for a program that spans several meshes. No MLIR shows through it.
#pragma once

#include "compiler/compile.h"
#include "compiler/mpmd/config.h"

namespace tpusim::mpmd {

struct ImportOptions {
  /// Receives each line that says why a value is on its mesh.
  std::function<void(const std::string& line)> explain;
  /// Receives the module after each pass.
  std::function<void(std::string_view pass, const std::string& text)> after_pass;
  compiler::Provenance provenance = compiler::Provenance::kFile;
};

struct ImportedProgram {
  /// A module for `compiler::compile`.
  std::string text;
  std::vector<plan::Mesh> meshes;
  std::vector<Warning> warnings;
};

/// Whether this text is meant as an MPMD program.
bool isMpmdProgram(std::string_view contents);

/// Imports and schedules a module, from before or after import. `name` is for messages.
ImportedProgram importProgram(std::string_view contents, const std::string& name,
                              const Config& config, const ImportOptions& options);

}  // namespace tpusim::mpmd
