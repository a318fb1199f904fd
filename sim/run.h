// The `sim` folder executes compiled programs and counts their cycles, and this header is its only
// entry point. A run is a list of tasks on the chips of a topology: launches of kernels, and copies
// that the runtime makes between chips. Each subfolder uses only those above it:
//
//     simd/       loops over the words of a vreg
//     memory/     buffers, and boxes of their elements
//     state/      what one core holds, and the read-only view of that
//     semantics/  the vector instructions that are pure functions
//     checks/     races and undefined data
//     inspect/    the values of source lines, for watches, the search for NaNs and debuggers
//     fabric/     DMA engines, HBM and links, in SystemC. It carries no data, only time
//     core/       executes a program on a core's state, until the core needs the outside
#pragma once

#include <functional>
#include <span>
#include <variant>
#include <vector>

#include "isa/topology.h"
#include "sim/launch.h"

namespace tpusim::sim {

class PersistentState;

/// The traffic of a copy from one chip's HBM to another's: over ICI, or DCN between slices. It uses
/// no core, and shares links and HBM with everything else. It carries no data.
struct Copy {
  int source;
  int target;
  int64_t bytes;
};

/// Work that has been simulated already. It only takes up its cycles in this run.
struct Pause {
  int64_t cycles;
};

struct Task {
  std::variant<Launch, Copy, Pause> work;
  /// The positions of the tasks that have to end first.
  std::vector<size_t> after;
  Listener* listener = nullptr;
};

/// When a task ran, in cycles from the start of the run.
struct Span {
  int64_t start = 0;
  int64_t end = 0;
};

/// Returns when each task ran. A fault ends the whole run. Runs on different threads compute side
/// by side, and take turns only for the events of the fabric.
///
/// If `persistent` is given, the run starts with the semaphores and the copies in flight that an
/// earlier run left there, and leaves its own there when it ends. Otherwise it must leave none.
std::vector<Span> run(std::span<const Task> tasks, const isa::Generation& chip,
                      const isa::Topology& topology, const LaunchOptions& options,
                      PersistentState* persistent = nullptr);

}  // namespace tpusim::sim
