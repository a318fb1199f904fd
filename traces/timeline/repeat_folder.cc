#include "traces/timeline/repeat_folder.h"

#include <algorithm>

namespace tpusim::traces {
namespace {

/// How many earlier occurrences of the last node are tried. A repeat can be found from any of its
/// nodes, so it is missed only if every one of them occurs in it more often than this.
constexpr int kPlacesTried = 16;

}  // namespace

void RepeatFolder::append(NodeId node) {
  push({node, 1});
  while (const size_t length = repeatedTail()) {
    Sequence body(items_.end() - static_cast<ptrdiff_t>(length), items_.end());
    for (size_t i = 0; i < 2 * length; ++i) pop();
    push({name_(std::move(body)), 2});
  }
}

void RepeatFolder::push(Item item) {
  if (!items_.empty() && items_.back().node == item.node) {
    items_.back().count += item.count;
    return;
  }
  items_.push_back(item);
  previous_.push_back(std::exchange(last_[item.node], items_.size()));
}

void RepeatFolder::pop() {
  last_[items_.back().node] = previous_.back();
  items_.pop_back();
  previous_.pop_back();
}

size_t RepeatFolder::repeatedTail() const {
  size_t place = previous_.back();
  for (int tried = 0; tried < kPlacesTried && 2 * place >= items_.size() && place > 0; ++tried) {
    const auto middle = items_.begin() + static_cast<ptrdiff_t>(place);
    const ptrdiff_t length = items_.end() - middle;
    if (std::equal(middle, items_.end(), middle - length)) return length;
    place = previous_[place - 1];
  }
  return 0;
}

}  // namespace tpusim::traces
