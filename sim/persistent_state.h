// What outlives a launch: barrier semaphores, the semaphores that a kernel returns, and the copies
// and signals that have yet to raise them.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "sim/fabric/message.h"

namespace tpusim::sim {

/// This is a value type. Keep a copy of it to run a launch again from the same state.
///
/// Outside a kernel, a semaphore is an `s32` that holds a positive handle, the same on every core.
/// A barrier's handle is negative. A semaphore at zero needs no entry, so no handle is ever freed.
class PersistentState {
 public:
  struct Semaphore {
    int64_t count = 0;
    /// For messages: its name, and where it was last raised.
    std::string name;
    CoreLocation raised;
  };

  static int barrierHandle(int collective_id) { return -1 - collective_id; }
  int32_t newHandle() { return last_handle_ = last_handle_ % INT32_MAX + 1; }
  /// The reference stays valid until `suspend` is called.
  Semaphore& semaphore(int handle, CoreId owner) { return semaphores_[{handle, owner}]; }

  const std::vector<Message>& messages() const { return messages_; }
  /// Ends a run. `messages` are the copies and signals that are still in flight.
  void suspend(std::vector<Message> messages);

  bool empty() const { return semaphores_.empty() && messages_.empty(); }
  /// Faults if any semaphore is not zero, or if a message in flight would still raise one.
  void requireEmpty() const;

 private:
  std::map<std::pair<int, CoreId>, Semaphore> semaphores_;
  std::vector<Message> messages_;
  int32_t last_handle_ = 0;
};

}  // namespace tpusim::sim
