// A compiled kernel and its launches: where the compiler, the simulator and the reports meet.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "compiler/compile.h"
#include "isa/generation.h"
#include "isa/program.h"
#include "sim/backlog.h"
#include "sim/run.h"
#include "traces/report.h"

namespace tpusim::driver {

/// Threads may share one.
class Kernel {
 public:
  Kernel(isa::Program lowered, isa::Generation chip);
  /// Takes one of the module's kernels, with its baseline if it has one.
  Kernel(compiler::CompiledModule& module, size_t number);

  const isa::Generation& chip() const { return chip_; }
  /// As the compiler gave it, which is before scheduling unless it came from such a listing.
  const isa::Program& lowered() const { return lowered_; }
  const isa::Program& program() const { return program_; }
  /// Whether its launches neither reach other cores nor have semaphores that outlive them. Devices
  /// may then run it one at a time.
  bool isIndependent() const { return is_independent_; }
  /// For a kernel with the best layouts, the same with Mosaic's. Otherwise null.
  const std::shared_ptr<const Kernel>& baseline() const { return baseline_; }
  /// Scheduled again with the instructions of one cause free.
  const isa::Program& programWithout(isa::Cause cause) const;

 private:
  isa::Generation chip_;
  isa::Program lowered_;
  isa::Program program_;
  bool is_independent_;
  std::shared_ptr<const Kernel> baseline_;
  mutable std::mutex mutex_;
  mutable std::map<isa::Cause, isa::Program> without_;
};

/// What one device brings to a launch.
struct Part {
  sim::Device device;
  sim::LaunchArrays arrays;
};

/// One finished launch. It keeps the inputs that steered it, so that it can be timed again.
class Launch {
 public:
  /// `backlog` is as for `sim::run`.
  Launch(std::shared_ptr<const Kernel> kernel, std::span<const Part> parts, isa::Topology topology,
         sim::LaunchOptions options, sim::Backlog* backlog = nullptr);
  /// On one chip.
  Launch(std::shared_ptr<const Kernel> kernel, const sim::LaunchArrays& arrays,
         sim::LaunchOptions options);
  /// Makes one launch of those of an independent kernel on different chips of a topology.
  static Launch joined(std::span<const Launch> launches);

  const Kernel& kernel() const { return *kernel_; }
  /// Its overheads lack their cycles.
  const traces::Report& report() const { return report_; }
  /// The cycles that the launch would save if this cause's instructions were free.
  int64_t cyclesOf(isa::Cause cause) const;
  traces::Report fullReport() const;
  /// Runs `kernel().program()` again, timing only, and returns the same cycles.
  int64_t replay(sim::Listener& listener) const;

 private:
  /// A part, with only the inputs that steer.
  struct Kept {
    sim::Device device;
    std::vector<std::vector<std::byte>> inputs;
  };

  void keep(const Part& part);
  /// Times the kernel and its baseline, and goes on with the faster. The search only estimated.
  traces::LayoutSearch takeFasterLayouts();
  /// Whether every device takes just the time of the first.
  bool devicesAreAlike() const;
  int64_t rerun(const isa::Program& program, std::span<const Kept> kept,
                sim::Listener& listener) const;

  std::shared_ptr<const Kernel> kernel_;
  isa::Topology topology_;
  sim::LaunchOptions options_;
  std::vector<Kept> kept_;
  /// As the launch found it.
  sim::Backlog backlog_;
  traces::Report report_;
};

/// The topology that `text` names or, if it is empty, the smallest usual one. Throws unless it has
/// as many chips as `devices`.
isa::Topology topologyFor(const std::string& text, int devices, const isa::Generation& chip);

/// The size of a row-major host array.
size_t hostBytesOf(const isa::ArrayType& type);
/// Throws unless the host has room for these arrays, `copies` times over.
void requireRoomFor(std::span<const isa::ArrayType> arrays, int64_t copies = 1);

}  // namespace tpusim::driver
