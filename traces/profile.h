// What one run of a whole program came to. docs/profile.md defines each figure.
#pragma once

#include "traces/report.h"

namespace tpusim::traces {

/// One launch of the plan, over all the times that it ran.
struct ProfiledOperation {
  std::string name;
  /// "matmul", "convolution", "collective", "kernel" or "other".
  std::string kind;
  std::string location;
  std::string scope;
  int64_t calls = 0;
  /// What the step waited for it. For a collective, that is only the part that nothing hid.
  double time_us = 0;
  /// From start to end, whatever overlapped.
  double duration_us = 0;
  /// Over all chips.
  int64_t flops = 0;
  int64_t hbm_bytes = 0;
  int64_t ici_bytes = 0;
  std::string bound_by;
  /// The run's launches that it was, each with how many of the calls.
  std::vector<std::pair<size_t, int64_t>> launches;
};

/// One call of an operation.
struct ProfileSpan {
  size_t operation;
  double start_us;
  double end_us;
  /// The last part of that, in which the core ran it or waited for it.
  double own_us;
  /// What a chip holds meanwhile.
  int64_t hbm_bytes;
};

struct LiveArray {
  /// Such as "bf16[256,512]".
  std::string type;
  int64_t bytes;
  /// Such as "input 2", or the operation that made it.
  std::string origin;
  std::string location;
};

struct Profile {
  std::string device;
  std::string topology;
  int chips = 1;
  int64_t cycles = 0;
  double time_us = 0;
  int64_t flops = 0;
  /// Of all the chips, in bf16.
  double peak_flops_per_us = 0;
  /// Of one chip.
  double peak_hbm_bytes_per_us = 0;

  /// Of one chip.
  int64_t peak_hbm_bytes = 0;
  int64_t hbm_capacity_bytes = 0;
  /// Of the kernel that needs the most.
  int64_t peak_vmem_bytes = 0;
  /// The largest first.
  std::vector<LiveArray> arrays_at_peak;

  /// In the order of their first calls.
  std::vector<ProfiledOperation> operations;
  /// In the order of the program. A long run has only its first, up to `spans_end_us`.
  std::vector<ProfileSpan> spans;
  double spans_end_us = 0;
  /// Empty until the kernels have been timed again without each cause.
  std::optional<EnumArray<isa::Cause, double>> overhead_us;
  std::vector<Warning> warnings;

  double mxuShare() const {
    return time_us > 0 ? static_cast<double>(flops) / time_us / peak_flops_per_us : 0;
  }
  /// The `bound_by` whose operations take the most time, and their share of the step.
  std::pair<std::string, double> bound() const;
};

std::string toText(const Profile& profile);
/// One object, as `run-kernel --json` gives it.
std::string toJson(const Profile& profile);

}  // namespace tpusim::traces
