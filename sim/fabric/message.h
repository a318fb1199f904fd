// The messages that the fabric times. They hold no data, because values move when a copy starts.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "sim/events.h"

namespace tpusim::sim {

/// A semaphore to raise, and by how much.
struct SemaphoreUpdate {
  CoreId owner;
  int64_t amount = 0;
  /// Null if the semaphore outlives its launch. It then has a handle in the `PersistentState`.
  int64_t* count = nullptr;
  int handle = 0;
};

/// A copy or a signal in flight. It holds all of its own progress, so one run can hand it to the
/// next. For a signal, only the two cores, the route and the start of `transfer` are set.
struct Message {
  Transfer transfer;
  bool is_signal = false;
  std::optional<SemaphoreUpdate> on_sent;
  std::optional<SemaphoreUpdate> on_landed;

  Listener* listener = nullptr;
  std::optional<size_t> task;
  uint64_t sequence = 0;

  /// Whether it has crossed the network. Before that it belongs to the source chip's engine, and
  /// afterwards to the target's.
  bool has_crossed = false;
  /// The cycle in which it joins its queue or, once it has crossed, lands.
  int64_t due = 0;
  /// For a read that has not yet joined its queue: how many more cycles writes may delay it.
  int64_t pause_left = 0;
  /// The bytes still to move. The extra time of a copy in many pieces is included as extra bytes.
  double work = 0;
  /// Its current rate over the links, and the last change in that rate.
  double rate = 0;
  double rate_change = 0;
  /// The next message in its queue.
  Message* next = nullptr;
};

/// An intrusive first-in first-out queue. It allocates nothing, because a large slice has tens of
/// thousands of queues.
class MessageQueue {
 public:
  bool empty() const { return first_ == nullptr; }
  Message& front() const { return *first_; }
  void push(Message& message) {
    message.next = nullptr;
    (first_ ? last_->next : first_) = &message;
    last_ = &message;
  }
  Message& pop() { return *std::exchange(first_, first_->next); }

 private:
  Message* first_ = nullptr;
  Message* last_ = nullptr;
};

}  // namespace tpusim::sim
