// A block's graph, ready to run: a list of steps for each thread, with an address for every value.
#pragma once

#include <span>

#include "sim/dataflow/graph.h"

namespace tpusim::sim::dataflow {

/// The memory in which one thread keeps its values. Nothing in it outlasts a run of a block.
struct Workspace {
  hwy::AlignedFreeUniquePtr<uint32_t[]> values;
  size_t lines = 0;
  hwy::AlignedFreeUniquePtr<float[]> mxu_scratch;
};

/// What differs from one run of a block to the next.
struct Bindings {
  std::span<uint32_t* const> areas;
  std::span<const uint32_t> scalars;
};

class CompiledBlock {
 public:
  CompiledBlock(Graph graph, const MxuArithmetic& mxu, int threads);

  const Graph& graph() const { return graph_; }
  int parts() const { return static_cast<int>(parts_.size()); }
  size_t largestWorkspaceBytes() const;
  /// Makes a workspace large enough for a part.
  void reserve(int part, Workspace& workspace) const;
  /// The parts may run in any order, or at the same time in different workspaces.
  void run(int part, const Bindings& bindings, Workspace& workspace) const;

 private:
  /// A line of an area, or of the workspace.
  struct Place {
    static constexpr uint32_t kWorkspace = UINT32_MAX;
    uint32_t area;
    int32_t line;
  };
  struct Step {
    const Node* node;
    Place result;
  };
  struct Part {
    std::vector<Step> steps;
    /// The inputs of all the steps, one after another.
    std::vector<Place> inputs;
    size_t workspace_lines = 0;
  };

  Part placeValues(std::span<const uint32_t> order) const;
  void execute(const Node& node, std::span<const Vreg> inputs, Vreg result,
               const Bindings& bindings, float* mxu_scratch) const;

  Graph graph_;
  MxuArithmetic mxu_;
  std::vector<Part> parts_;
};

}  // namespace tpusim::sim::dataflow
