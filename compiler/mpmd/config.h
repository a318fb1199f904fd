// The side file that gives a program its meshes and assigns names to them. docs/how-to/mpmd.md has
// its format. No MLIR shows through it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "isa/error.h"

namespace tpusim::mpmd {

struct MeshConfig {
  std::string name;
  std::vector<std::pair<std::string, int64_t>> axes;
};

/// Where a mesh sits.
struct Placement {
  std::string mesh;
  int slice = 0;
  /// The chip of each device of the mesh, in row-major order. If it is empty, the mesh takes the
  /// next free chips.
  std::vector<int> chips;
};

struct Config {
  /// The name of the file, for messages.
  std::string name;
  /// Empty if the program has its own topology.
  std::vector<MeshConfig> meshes;
  std::vector<Placement> placements;
  /// These four hold entries in the syntax of the passes' options; see import/options.h.
  std::vector<std::string> assignment;
  std::vector<std::string> input_assignment;
  std::vector<std::string> output_assignment;
  std::vector<std::string> constraints;
  bool infers_transfers = false;
  bool infers_reductions = false;
  std::string schedule = "1F1B";
  std::vector<Warning> warnings;
};

Config parseConfig(std::string_view json, const std::string& name);

}  // namespace tpusim::mpmd
