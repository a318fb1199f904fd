// Compresses a list of nodes by finding repeats. It works as the list grows, so the full list never
// exists in memory.
#pragma once

#include <functional>
#include <unordered_map>

#include "traces/timeline/timeline.h"

namespace tpusim::traces {

/// After each node, two rules apply until neither can: equal neighbours merge, and a tail that
/// stands twice in a row becomes a sequence with a count of 2. With (x) for a sequence:
///
///     a b a b          ->  2(a b)
///     2(a b) a b a b   ->  2(a b) 2(a b)  ->  4(a b)
///     4(a b) c 4(a b) c  ->  2(4(a b) c)
///
/// It needs to know nothing about loops, and so also folds the copies of a queue.
class RepeatFolder {
 public:
  /// `name` returns the node that stands for a sequence, and must return the same node for equal
  /// sequences.
  explicit RepeatFolder(std::function<NodeId(Sequence)> name) : name_(std::move(name)) {}

  void append(NodeId node);
  const Sequence& items() const { return items_; }

 private:
  void push(Item item);
  void pop();
  /// The length of the shortest suffix that occurs twice in a row, or 0 if there is none.
  size_t repeatedTail() const;

  std::function<NodeId(Sequence)> name_;
  Sequence items_;
  /// An index for finding repeats. `previous_` has, for each item, the last earlier item with the
  /// same node, and `last_` has each node's last item. Positions count from 1, and 0 means none.
  std::vector<size_t> previous_;
  std::unordered_map<NodeId, size_t> last_;
};

}  // namespace tpusim::traces
