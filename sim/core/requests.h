// The reasons for which `Core::run` returns. A core never touches another core's state. Anything
// that reaches beyond its own state becomes a request: a plain value, with the registers already
// read, which the dispatcher applies to its target.
#pragma once

#include <optional>
#include <variant>

#include "sim/state/core_state.h"

namespace tpusim::sim {

struct SemaphoreAddress {
  uint32_t buffer;
  int64_t index;
};

/// The row indices that make a copy a gather or a scatter.
struct StreamRows {
  /// For each row of the side in VMEM, the matching row of the other side. Empty for a row that is
  /// skipped.
  std::vector<std::optional<int32_t>> numbers;
  uint32_t source_axis;
  uint32_t target_axis;
  bool scatters;
};

struct CopyRequest {
  /// The number of the core that the copy is for, which may be the sender's.
  int receiver;
  /// Whether the instruction names a device, even its own.
  bool is_remote;
  /// Whether the grid's pipeline started it, and not the kernel's body.
  bool is_automatic;
  Region source;
  Region target;
  /// The receiver's semaphore, and for a remote copy the sender's.
  SemaphoreAddress landed;
  std::optional<SemaphoreAddress> sent;
  /// In a folded topology, where device i is chip i: the chip that the receiver stands in for.
  std::optional<int> named_chip;
  std::optional<StreamRows> rows;
};

struct SignalRequest {
  int receiver;
  SemaphoreAddress semaphore;
  int64_t amount;
  /// See `CopyRequest::named_chip`.
  std::optional<int> named_chip;
};

/// Atomically adds to an element of the receiver's SMEM. The old value goes to the sender's buffer
/// `old`.
struct FetchAndAddRequest {
  int receiver;
  uint32_t buffer;
  int64_t index;
  uint32_t amount;
  uint32_t old;
};

/// Prints a region. This is a request because the region may be in HBM, which another core of the
/// chip stores.
struct PrintRequest {
  Region region;
};

/// The core is blocked. Run it again when one of its semaphores rises, or in cycle `until` if that
/// is set.
struct Waiting {
  std::optional<int64_t> until;
};

struct Finished {};

using Stop =
    std::variant<Finished, Waiting, CopyRequest, SignalRequest, FetchAndAddRequest, PrintRequest>;

}  // namespace tpusim::sim
