#include "traces/timeline/writer.h"

#include "traces/timeline/work.h"

namespace tpusim::traces {

size_t TrackWriter::addTrack() {
  tracks_.push_back({RepeatFolder([this](Sequence items) { return nameOf(std::move(items)); })});
  return tracks_.size() - 1;
}

bool TrackWriter::isFull() {
  is_full_ |= items_ + std::ssize(nodes_) > limits_.pieces || bundles_ > limits_.bundles;
  return is_full_;
}

uint32_t TrackWriter::keep(IssuedBlock issued) {
  const size_t before = issued_.size();
  const int64_t bundles = std::ssize(issued.bundles);
  const uint32_t number = issued_(std::move(issued));
  if (issued_.size() > before) bundles_ += bundles;
  return number;
}

NodeId TrackWriter::nameOf(Sequence items) {
  int64_t cycles = 0;
  for (const Item& item : items) cycles += nodes_.at(item.node).cycles * item.count;
  const size_t before = nodes_.size();
  const int64_t length = std::ssize(items);
  const NodeId node = nodes_({cycles, std::move(items)});
  if (nodes_.size() > before) items_ += length;
  return node;
}

void TrackWriter::write(OpenTrack& track, Node node) {
  if (node.cycles <= 0) return;
  track.end = track.written += node.cycles;
  items_ -= std::ssize(track.folder.items());
  track.folder.append(nodes_(std::move(node)));
  items_ += std::ssize(track.folder.items());
}

void TrackWriter::append(size_t track, int64_t start, Node node) {
  write(tracks_[track], {start - tracks_[track].end, Idle{}});
  write(tracks_[track], std::move(node));
}

void TrackWriter::closeSummary(OpenTrack& track) {
  write(track, {track.end - track.written, std::exchange(track.summary, {})});
}

void TrackWriter::summarise(size_t track, int64_t start, int64_t cycles, const Summary& part) {
  OpenTrack& open = tracks_[track];
  if (start - open.end >= interval_) {
    closeSummary(open);
    write(open, {start - open.end, Idle{}});
  }
  add(open.summary, part);
  open.end = start + cycles;
  if (open.end - open.written >= interval_) closeSummary(open);
}

Sequence TrackWriter::finishTrack(size_t track) {
  closeSummary(tracks_[track]);
  return tracks_[track].folder.items();
}

void TrackWriter::finish(Timeline& timeline) {
  timeline.nodes = nodes_.take();
  timeline.issued = issued_.take();
}

}  // namespace tpusim::traces
