// Lays nodes on the tracks of a timeline, within a bound on memory.
#pragma once

#include <deque>

#include "traces/timeline/folder.h"

namespace tpusim::traces {

/// Once a timeline holds this much, the rest of each track becomes summaries.
struct Limits {
  /// Nodes, and items of sequences and tracks.
  int64_t pieces = 200'000;
  /// Of all `IssuedBlock`s.
  int64_t bundles = 2'000'000;
  /// Of all cores.
  int64_t summaries = 1024;
};

/// Numbers distinct values from 0, in the order of their first sight.
template <typename T>
class Numbering {
 public:
  uint32_t operator()(T value) {
    const auto [entry, is_new] = numbers_.try_emplace(std::move(value), values_.size());
    if (is_new) values_.push_back(&entry->first);
    return entry->second;
  }
  const T& at(uint32_t number) const { return *values_[number]; }
  size_t size() const { return values_.size(); }

  std::vector<T> take() {
    std::vector<T> values(std::exchange(values_, {}).size());
    while (!numbers_.empty()) {
      auto entry = numbers_.extract(numbers_.begin());
      values[entry.mapped()] = std::move(entry.key());
    }
    return values;
  }

 private:
  std::map<T, uint32_t> numbers_;
  std::vector<const T*> values_;
};

class TrackWriter {
 public:
  /// A summary covers about `stretch` cycles.
  TrackWriter(const Limits& limits, int64_t stretch) : limits_(limits), stretch_(stretch) {}

  size_t addTrack();
  /// Where the last node of a track ends.
  int64_t endOf(size_t track) const { return tracks_[track].end; }

  /// Once true, always true. From then on, call `summarise` in place of `append` and `keep`.
  bool isFull();
  uint32_t keep(IssuedBlock issued);
  /// Both fill the gap before `start`, which must not be before the track's end.
  void append(size_t track, int64_t start, Node node);
  void summarise(size_t track, int64_t start, int64_t cycles, const Summary& part);

  Sequence finishTrack(size_t track);
  /// After the last `finishTrack`, hands over what the tracks refer to.
  void finish(Timeline& timeline);

 private:
  struct OpenTrack {
    Folder folder;
    int64_t end = 0;
    /// Of the cycles from `written` to `end`.
    Summary summary;
    int64_t written = 0;
  };

  NodeId nameOf(Sequence items);
  void write(OpenTrack& track, Node node);
  void closeSummary(OpenTrack& track);

  Limits limits_;
  int64_t stretch_;
  std::deque<OpenTrack> tracks_;
  Numbering<Node> nodes_;
  Numbering<IssuedBlock> issued_;
  int64_t items_ = 0;
  int64_t bundles_ = 0;
  bool is_full_ = false;
};

}  // namespace tpusim::traces
