// Appends nodes to the tracks of a timeline. When the timeline reaches its memory limits, the
// writer switches from exact nodes to summaries.
#pragma once

#include <deque>

#include "traces/timeline/repeat_folder.h"

namespace tpusim::traces {

/// The size at which a timeline stops keeping detail. From there on, each track holds only
/// summaries.
struct Limits {
  /// The number of nodes, plus the number of items in sequences and tracks.
  int64_t pieces = 200'000;
  /// The total number of bundles in all `IssuedBlock`s.
  int64_t bundles = 2'000'000;
  /// The number of summaries, over all cores.
  int64_t summaries = 1024;
};

/// Interns values: each distinct value gets a number, from 0, in the order in which it is first
/// seen.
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
  /// Each summary will cover about `interval` cycles.
  TrackWriter(const Limits& limits, int64_t interval) : limits_(limits), interval_(interval) {}

  size_t addTrack();
  /// The cycle in which the last node of a track ends.
  int64_t endOf(size_t track) const { return tracks_[track].end; }

  /// Whether a limit has been reached. From then on, call `summarise` in place of `append` and
  /// `keep`.
  bool isFull();
  uint32_t keep(IssuedBlock issued);
  /// Both functions first fill the gap up to `start` with idle time. `start` must not be before the
  /// end of the track.
  void append(size_t track, int64_t start, Node node);
  void summarise(size_t track, int64_t start, int64_t cycles, const Summary& part);

  Sequence finishTrack(size_t track);
  /// Moves the nodes and blocks that the tracks refer to into `timeline`. Call it after the last
  /// `finishTrack`.
  void finish(Timeline& timeline);

 private:
  struct OpenTrack {
    RepeatFolder folder;
    int64_t end = 0;
    /// The totals of the cycles from `written` to `end`, which are not in a node yet.
    Summary summary;
    int64_t written = 0;
  };

  NodeId nameOf(Sequence items);
  void write(OpenTrack& track, Node node);
  void closeSummary(OpenTrack& track);

  Limits limits_;
  int64_t interval_;
  std::deque<OpenTrack> tracks_;
  Numbering<Node> nodes_;
  Numbering<IssuedBlock> issued_;
  int64_t items_ = 0;
  int64_t bundles_ = 0;
  bool is_full_ = false;
};

}  // namespace tpusim::traces
