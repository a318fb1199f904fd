// What the chips of each mesh run: kernels and copies over arrays in HBM.
#pragma once

#include "compiler/compile.h"
#include "compiler/tile/partition.h"

namespace tpusim::tile {

struct Plan {
  /// Each device of the mesh holds one, of this type.
  struct Array {
    isa::ArrayType type;
    int mesh = 0;
    isa::Site site;
    /// A constant's elements.
    std::string literal;
    /// Whether it is there before the run: an input or a constant.
    bool is_given = false;
  };

  /// A launch on every device of a mesh or, without a kernel, copies from one array to another.
  struct Step {
    std::string name;
    isa::Site site;
    int mesh = 0;
    /// `kNoFragment` for a transfer.
    int fragment = kNoFragment;
    std::vector<size_t> operands;
    std::vector<size_t> results;
    std::optional<size_t> kernel;
    std::vector<Move> moves;
    /// The shape in which the moves see their operand.
    Shape source_shape;
  };

  struct Boundary {
    size_t array;
    /// Of one device's part.
    Shape shape;
    Port whole;
  };

  isa::Generation chip;
  std::vector<Mesh> meshes;
  std::vector<Fragment> fragments;
  /// Not scheduled.
  std::vector<isa::Program> kernels;
  std::vector<Array> arrays;
  /// Each after those that make its operands. A fragment's are adjacent.
  std::vector<Step> steps;
  std::vector<Boundary> inputs;
  std::vector<Boundary> outputs;
  std::vector<Warning> warnings;
};

/// Partitions, fuses and compiles. Of `options`, only the device applies to the kernels that this
/// writes; Pallas kernels get all of them. `after_pass` also receives each kernel's text.
Plan makePlan(const Graph& whole, const isa::Generation& chip,
              const compiler::CompileOptions& options);

}  // namespace tpusim::tile
