// A compiled kernel and its launches: where the compiler, the simulator and the reports meet.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "isa/generation.h"
#include "isa/program.h"
#include "sim/launch.h"
#include "traces/report.h"

namespace tpusim::driver {

/// Threads may share one.
class Kernel {
 public:
  Kernel(isa::Program lowered, isa::Generation chip);

  const isa::Generation& chip() const { return chip_; }
  /// As the compiler gave it, which is before scheduling unless it came from such a listing.
  const isa::Program& lowered() const { return lowered_; }
  const isa::Program& program() const { return program_; }
  /// Scheduled again with the instructions of one cause free.
  const isa::Program& programWithout(isa::Cause cause) const;

 private:
  isa::Generation chip_;
  isa::Program lowered_;
  isa::Program program_;
  mutable std::mutex mutex_;
  mutable std::map<isa::Cause, isa::Program> without_;
};

/// One finished launch. It keeps the inputs that steered it, so that it can be timed again.
class Launch {
 public:
  Launch(std::shared_ptr<const Kernel> kernel, const sim::LaunchArrays& arrays,
         sim::LaunchOptions options);

  /// Its overheads lack their cycles.
  const traces::Report& report() const { return report_; }
  /// The cycles that the launch would save if this cause's instructions were free.
  int64_t cyclesOf(isa::Cause cause) const;
  traces::Report fullReport() const;

 private:
  std::shared_ptr<const Kernel> kernel_;
  sim::LaunchOptions options_;
  std::vector<std::vector<std::byte>> steering_;
  traces::Report report_;
};

/// The size of a row-major host array.
size_t hostBytesOf(const isa::ArrayType& type);

}  // namespace tpusim::driver
