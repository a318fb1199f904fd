// The simulator's one entry point. A run is a list of tasks on the chips of a topology: launches of
// kernels, and copies that the runtime makes between chips.
#pragma once

#include <functional>
#include <span>
#include <variant>
#include <vector>

#include "isa/topology.h"
#include "sim/launch.h"

namespace tpusim::sim {

class Backlog;

/// One chip's part in a launch.
struct Device {
  int chip = 0;
  /// The logical id by which the kernel knows it. If the kernel talks to other devices, this must
  /// be its position in `Launch::devices`.
  int id = 0;
};

/// A scheduled program that passes `isa::verify`, on every core that it uses of some chips. It
/// starts on all of them at once, after the launches before it in the list that use any of them.
struct Launch {
  const isa::Program* program;
  std::vector<Device> devices;
  /// Asked as the launch starts, for each position in `devices`. The arrays must last until it
  /// ends.
  std::function<LaunchArrays(size_t device)> arrays;
};

/// The traffic of a copy from one chip's HBM to another's: over ICI, or DCN between slices. It uses
/// no core, and shares links and HBM with everything else. It carries no data; move that in
/// `Task::ended`.
struct Copy {
  int source;
  int target;
  int64_t bytes;
};

struct Task {
  std::variant<Launch, Copy> work;
  /// The positions of the tasks that have to end first.
  std::vector<size_t> after;
  Listener* listener = nullptr;
  /// Called as the task ends, before any that waits for it starts.
  std::function<void()> ended;
};

/// In cycles of the run.
struct Span {
  int64_t start = 0;
  int64_t end = 0;
};

/// Returns when each task ran. Any thread may call this; runs take turns, so no callback or
/// listener may start another. A fault ends the whole run.
///
/// With a `backlog`, the run starts from the copies and semaphores that an earlier one left there,
/// and leaves its own. Without, it must leave none.
std::vector<Span> run(std::span<const Task> tasks, const isa::Generation& chip,
                      const isa::Topology& topology, const LaunchOptions& options,
                      Backlog* backlog = nullptr);

}  // namespace tpusim::sim
