// The `mpmd` folder takes a program whose computations are named and assigned to meshes, and splits
// it into *fragments*, each of which runs on one mesh, and *transfers* between them. It follows the
// design of Shardy's MPMD passes. The parts, in the order in which they run:
//
//     config.h    reads the meshes and the assignment of names to them
//     import/     turns named computations into fragments
//     infer/      chooses a mesh for every other operation; infer/analysis.h has an example
//     flatten/    merges fragments, orders them by a pipeline schedule, and exports the result
//
// This header is the entry point, and exposes no MLIR types.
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
