// Why a core stops. It never touches another core's state, so whatever reaches beyond its own is a
// request: a plain value with the registers already read, which the courier takes to its target.
#pragma once

#include <optional>
#include <variant>

#include "sim/state/core_state.h"

namespace tpusim::sim {

struct SemaphoreAddress {
  uint32_t buffer;
  int64_t index;
};

/// Makes a copy a gather or a scatter.
struct StreamRows {
  /// For each row of the end in VMEM, its row of the other end. Empty where one is left out.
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
  /// As for a copy.
  std::optional<int> named_chip;
};

/// For an element of SMEM. Its old value goes to the sender's buffer `old`.
struct FetchAndAddRequest {
  int receiver;
  uint32_t buffer;
  int64_t index;
  uint32_t amount;
  uint32_t old;
};

/// The region may be in HBM, which another core of the chip holds.
struct PrintRequest {
  Region region;
};

/// The core goes on when one of its semaphores rises, and also in this cycle if there is one.
struct Waiting {
  std::optional<int64_t> until;
};

struct Finished {};

using Stop =
    std::variant<Finished, Waiting, CopyRequest, SignalRequest, FetchAndAddRequest, PrintRequest>;

}  // namespace tpusim::sim
