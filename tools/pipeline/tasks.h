// A plan's steps as tasks of the simulator, and what each has to wait for.
//
// A mesh runs its fragments in order, and a fragment's steps in order. A fragment is one executable
// to the runtime, so it starts once all its inputs have arrived, and its results are sent once it
// has ended. Transfers use no core, so they overlap with whatever runs next.
#pragma once

#include "tools/pipeline/placement.h"
#include "tools/pipeline/store.h"

namespace tpusim::pipeline {

struct Tasks {
  std::vector<sim::Task> all;
  /// By step, and one more: the position of its first task.
  std::vector<size_t> firsts;
};

/// `programs` are the plan's kernels, scheduled. The tasks refer to all the arguments.
Tasks tasksOf(const tile::Plan& plan, const std::vector<const isa::Program*>& programs,
              const Placement& placement, Store& store);

int64_t bytesOf(const tile::Move& move, isa::Format format);

}  // namespace tpusim::pipeline
