// What the fabric carries. There is no data in it: values move when a copy starts.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "sim/events.h"

namespace tpusim::sim {

/// A semaphore to raise, and by how much.
struct Flag {
  CoreId owner;
  int64_t amount = 0;
  /// Null if the semaphore outlives its launch. It then has a handle in the `LastingState`.
  int64_t* count = nullptr;
  int handle = 0;
};

/// A copy or a signal on its way. It holds all its own progress, so that one run can hand it to the
/// next. A signal has only the two cores, the route and the start of its `transfer`.
struct Message {
  Transfer transfer;
  bool is_signal = false;
  std::optional<Flag> on_sent;
  std::optional<Flag> on_landed;

  Listener* listener = nullptr;
  std::optional<size_t> task;
  uint64_t sequence = 0;

  /// Whether it has only to land. Until then it is the source chip's business.
  bool has_crossed = false;
  /// When it joins its queue, or else lands.
  int64_t due = 0;
  /// How much longer writes may still put off a read that has not joined its queue.
  int64_t pause_left = 0;
  /// Bytes still to move, with the cost of its pieces turned into bytes.
  double work = 0;
  /// How fast it is crossing links, and how much faster that is than before the last change.
  double rate = 0;
  double rate_change = 0;
  /// The one behind it in its queue.
  Message* next = nullptr;
};

/// First in, first out. It has no memory of its own, as a large slice has tens of thousands.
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
