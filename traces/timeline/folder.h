// Folds a list while it grows, so that the unfolded list never exists.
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
class Folder {
 public:
  /// `name` gives equal sequences the same node.
  explicit Folder(std::function<NodeId(Sequence)> name) : name_(std::move(name)) {}

  void append(NodeId node);
  const Sequence& items() const { return items_; }

 private:
  void push(Item item);
  void pop();
  /// The length of the shortest tail that stands twice, or 0.
  size_t repeatedTail() const;

  std::function<NodeId(Sequence)> name_;
  Sequence items_;
  /// Both count positions from 1, with 0 for none. By item: the last before it with its node.
  std::vector<size_t> previous_;
  std::unordered_map<NodeId, size_t> last_;
};

}  // namespace tpusim::traces
