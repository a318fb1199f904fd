#include "sim/dataflow/partition.h"

#include <boost/pending/disjoint_sets.hpp>

#include <algorithm>
#include <span>

namespace tpusim::sim::dataflow {
namespace {

using Kind = Node::Kind;

/// A part that costs less than this ends sooner than another thread gets to it.
constexpr int64_t kCheapestPart = 100;
/// A part takes more stores until it is ahead of another by this many times the work that the other
/// would have to repeat.
constexpr int64_t kRepeatPenalty = 4;
/// A part is not considered if the stores would cost it this many times what they cost another.
/// This keeps the search linear.
constexpr int64_t kMostRepeats = 16;

/// The sets of stores that must be on one thread, in the order of their first stores.
std::vector<std::vector<uint32_t>> groupStores(const std::vector<Node>& nodes) {
  std::vector<bool> is_tied(nodes.size());
  boost::disjoint_sets_with_storage<> sets(nodes.size());
  for (size_t number = 0; number < nodes.size(); ++number) {
    for (const size_t reader : nodes[number].earlier_readers) {
      is_tied[reader] = true;
      sets.union_set(number, reader);
    }
  }
  for (size_t number = 0; number < nodes.size(); ++number) {
    for (const Value input : nodes[number].inputs) {
      if (!is_tied[input.node]) continue;
      is_tied[number] = true;
      sets.union_set(number, size_t{input.node});
    }
  }

  std::vector<std::vector<uint32_t>> groups;
  std::vector<size_t> group_of_set(nodes.size(), SIZE_MAX);
  for (size_t number = 0; number < nodes.size(); ++number) {
    if (nodes[number].kind != Kind::kStore) continue;
    size_t& group = group_of_set[sets.find_set(number)];
    if (group == SIZE_MAX) {
      group = groups.size();
      groups.emplace_back();
    }
    groups[group].push_back(number);
  }
  return groups;
}

/// One thread's share, as it grows.
class Part {
 public:
  explicit Part(const std::vector<Node>& nodes) : nodes_(&nodes), has_(nodes.size()) {
    for (size_t number = 0; number < nodes.size(); ++number)
      has_[number] = nodes[number].kind == Kind::kArea;
  }

  int64_t cost() const { return cost_; }
  std::vector<uint32_t>& order() { return order_; }

  void add(std::span<const uint32_t> stores) { cost_ += visit(stores, INT64_MAX); }

  /// What `add` would cost, or nothing if that is more than `limit`.
  std::optional<int64_t> costOf(std::span<const uint32_t> stores, int64_t limit) {
    const size_t size = order_.size();
    const int64_t cost = visit(stores, limit);
    for (const uint32_t number : std::span(order_).subspan(size)) has_[number] = false;
    for (const Visit& unfinished : path_) has_[unfinished.node] = false;
    order_.resize(size);
    path_.clear();
    return cost <= limit ? std::optional(cost) : std::nullopt;
  }

 private:
  struct Visit {
    uint32_t node;
    /// How many of the node's inputs, and then of its earlier readers, have been visited.
    uint32_t done = 0;
  };

  /// Appends the stores and what they need, depth first. It stops once the cost passes `limit`.
  int64_t visit(std::span<const uint32_t> stores, int64_t limit) {
    int64_t cost = 0;
    const auto enter = [&](uint32_t number) {
      if (has_[number]) return;
      has_[number] = true;
      cost += (*nodes_)[number].cost;
      path_.push_back({number});
    };
    for (const uint32_t store : stores) {
      for (enter(store); !path_.empty();) {
        if (cost > limit) return cost;
        const Node& node = (*nodes_)[path_.back().node];
        const size_t next = path_.back().done++;
        if (next < node.inputs.size()) {
          enter(node.inputs[next].node);
        } else if (next - node.inputs.size() < node.earlier_readers.size()) {
          enter(node.earlier_readers[next - node.inputs.size()]);
        } else {
          order_.push_back(path_.back().node);
          path_.pop_back();
        }
      }
    }
    return cost;
  }

  const std::vector<Node>* nodes_;
  std::vector<bool> has_;
  std::vector<uint32_t> order_;
  std::vector<Visit> path_;
  int64_t cost_ = 0;
};

Part& bestPartFor(std::span<const uint32_t> stores, std::vector<Part>& parts) {
  for (int64_t limit = 4 * kMostRepeats;;) {
    Part* best = nullptr;
    int64_t best_score = INT64_MAX;
    int64_t least_cost = limit;
    size_t known = 0;
    for (Part& part : parts) {
      const std::optional<int64_t> cost = part.costOf(stores, limit);
      if (!cost) continue;
      ++known;
      least_cost = std::min(least_cost, *cost);
      if (const int64_t score = part.cost() + kRepeatPenalty * *cost; score < best_score) {
        best_score = score;
        best = &part;
      }
    }
    if (best && (known == parts.size() || least_cost * kMostRepeats <= limit)) return *best;
    limit = least_cost * kMostRepeats;
  }
}

}  // namespace

std::vector<std::vector<uint32_t>> partition(const Graph& graph, int threads) {
  const std::vector<std::vector<uint32_t>> groups = groupStores(graph.nodes);
  Part whole(graph.nodes);
  for (const std::vector<uint32_t>& stores : groups) whole.add(stores);
  const int64_t count = std::min<int64_t>(threads, whole.cost() / kCheapestPart);
  if (count < 2) return {std::move(whole.order())};

  std::vector<Part> parts(count, Part(graph.nodes));
  for (const std::vector<uint32_t>& stores : groups) bestPartFor(stores, parts).add(stores);
  // The launch's own thread starts first, so it takes the largest part.
  std::ranges::sort(parts, std::greater(), &Part::cost);
  if (5 * parts.front().cost() > 4 * whole.cost()) return {std::move(whole.order())};

  std::vector<std::vector<uint32_t>> orders;
  for (Part& part : parts) {
    if (part.cost() > 0) orders.push_back(std::move(part.order()));
  }
  return orders;
}

}  // namespace tpusim::sim::dataflow
