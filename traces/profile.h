// The result of running a whole program: its time, its operations and its use of HBM.
// docs/how-to/profile.md defines each figure.
#pragma once

#include "traces/report.h"

namespace tpusim::traces {

/// One operation of the program, with totals over all its calls.
struct ProfiledOperation {
  std::string name;
  /// "matmul", "convolution", "collective", "kernel" or "other".
  std::string kind;
  std::string location;
  std::string scope;
  int64_t calls = 0;
  /// The time that it added to the step. For a collective, that is only the part that did not
  /// overlap with other work.
  double time_us = 0;
  /// The time from its start to its end, including any overlap.
  double duration_us = 0;
  /// These three are totals over all chips.
  int64_t flops = 0;
  int64_t hbm_bytes = 0;
  int64_t ici_bytes = 0;
  std::string bound_by;
  /// Whether it ran on the SparseCores, beside the TensorCore's work.
  bool on_sparse_cores = false;
  /// The launches that simulated this operation, each with the number of calls that it stands for.
  std::vector<std::pair<size_t, int64_t>> launches;
};

/// One call of an operation.
struct ProfileSpan {
  size_t operation;
  double start_us;
  double end_us;
  /// How much of the interval the core spent running the call or waiting for it. That part lies at
  /// the end.
  double own_us;
  /// The bytes that each chip holds in HBM during the call.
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
  /// The bf16 peak of all the chips together.
  double peak_flops_per_us = 0;
  /// The HBM bandwidth of one chip.
  double peak_hbm_bytes_per_us = 0;

  /// The most that one chip holds in HBM at any time.
  int64_t peak_hbm_bytes = 0;
  int64_t hbm_capacity_bytes = 0;
  /// The VMEM of the kernel that needs the most.
  int64_t peak_vmem_bytes = 0;
  /// The arrays that are alive at the peak of HBM, the largest first.
  std::vector<LiveArray> arrays_at_peak;

  /// In the order of their first calls.
  std::vector<ProfiledOperation> operations;
  /// The calls, in program order. A long run keeps only the calls up to `spans_end_us`.
  std::vector<ProfileSpan> spans;
  double spans_end_us = 0;
  /// The time that each cause of overhead adds. Empty until the kernels have been timed again
  /// without it.
  std::optional<EnumArray<isa::Cause, double>> overhead_us;
  std::vector<Warning> warnings;

  double mxuShare() const {
    return time_us > 0 ? static_cast<double>(flops) / time_us / peak_flops_per_us : 0;
  }
  /// The resource that bounds the largest share of the step's time, and that share.
  std::pair<std::string, double> bound() const;
};

std::string toText(const Profile& profile);
/// One object, as `run-kernel --json` gives it.
std::string toJson(const Profile& profile);

}  // namespace tpusim::traces
