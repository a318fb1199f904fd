// Writes launches as a trace. The format cannot express repeats, so a long run has its beginning in
// detail, and the rest as totals over equal intervals.
#include <algorithm>
#include <filesystem>
#include <limits>

#include "traces/perfetto/trace_file.h"
#include "traces/timeline/work.h"
#include "traces/views.h"

namespace tpusim::traces {
namespace {

/// The most detailed slices in the whole file. Each takes about 170 bytes.
constexpr int64_t kDetailedSlices = 200'000;
constexpr int64_t kIntervals = 2048;
constexpr int64_t kMostIntervalsPerTrack = 256;
/// Work of one unit and cause with gaps shorter than this many cycles becomes one slice. Shorter
/// stalls get no slice.
constexpr int64_t kGrain = 16;

constexpr int kCauses = static_cast<int>(isa::Cause::kCount);
constexpr int kRowsPerTrack = static_cast<int>(Row::kCount) * kCauses;

/// Whether all causes share one row. They can in these rows, which have one thing at a time. A unit
/// serves several causes at once, and gets a row for each.
bool isShared(Row row) { return row == Row::kIssue || row == Row::kStall || row == Row::kCopy; }

/// Work that becomes one slice.
struct Slice {
  int64_t start = 0;
  int64_t end = 0;
  std::map<Origin, int64_t> cycles;
};

struct Budget {
  int64_t slices;     ///< In detail, for each track.
  int64_t intervals;  ///< For each track.
};

class LaunchTracer {
 public:
  LaunchTracer(TraceFile& file, const Recording& recording, double start_us, Budget budget)
      : file_(file),
        timeline_(recording.timeline),
        totals_(timeline_),
        start_us_(start_us),
        budget_(budget),
        interval_(ceilDiv(recording.report.cycles, budget.intervals)) {}

  void trace(size_t track) {
    track_ = track;
    first_slice_ = file_.slices();
    now_ = summed_from_ = 0;
    for (const Item& item : timeline_.tracks[track].items) walk(item);
    closeInterval();
  }

 private:
  void walk(Item item) {
    const Node& node = timeline_.nodes[item.node];
    const auto* items = std::get_if<Sequence>(&node.content);
    for (int64_t left = item.count; left > 0;) {
      if (static_cast<int64_t>(file_.slices() - first_slice_) >= budget_.slices)
        detail_ends_ = std::min(detail_ends_, now_);
      const bool in_detail = now_ < detail_ends_ && !std::holds_alternative<Summary>(node.content);
      int64_t times = 1;
      if (items && (in_detail || node.cycles > interval_)) {
        for (const Item& inner : *items) walk(inner);
      } else if (in_detail || (node.cycles > interval_ && std::get_if<Idle>(&node.content))) {
        closeInterval();
        addInDetail(node);
        summed_from_ = now_ += node.cycles;
      } else {
        times = std::min(left, ceilDiv(summed_from_ + interval_ - now_, node.cycles));
        totals_.addTo(sum_, {item.node, times});
        now_ += times * node.cycles;
        if (now_ - summed_from_ >= interval_) closeInterval();
      }
      left -= times;
    }
  }

  void addInDetail(const Node& node) {
    const auto* run = std::get_if<BlockRun>(&node.content);
    std::map<int, std::pair<Row, Slice>> open;
    forEachWork(timeline_, node, [&](const Work& work) {
      const int64_t start = now_ + work.start;
      const int64_t end = std::min(start + work.cycles, now_ + node.cycles);
      if (work.row == Row::kStall || work.row == Row::kCopy) {
        if (run && work.cycles < kGrain) return;
        const auto* copy = std::get_if<Movement>(&node.content);
        return add(work.row, {start, end, {{work.origin, work.cycles}}},
                   (copy ? "" : "waits for ") + timeline_.phrases[work.phrase],
                   copy ? boost::json::object{{"bytes", copy->bytes}} : boost::json::object());
      }
      auto& [row, slice] = open[rowNumberOf(work.row, work.origin.cause)];
      if (!slice.cycles.empty() && start - slice.end >= kGrain && row != Row::kIssue)
        add(row, std::exchange(slice, {}));
      if (slice.cycles.empty()) slice.start = work.row == Row::kIssue ? now_ : start;
      row = work.row;
      slice.end = std::max(slice.end, end);
      slice.cycles[work.origin] += work.cycles;
    });
    for (const auto& [number, last] : open) {
      const bool is_block = last.first == Row::kIssue;
      add(last.first, last.second,
          is_block ? fmt::format("L{}", timeline_.issued[run->issued].block) : "");
    }
  }

  void closeInterval() {
    std::map<int, std::pair<Row, Slice>> rows;
    for (const auto& [key, cycles] : std::exchange(sum_, {}).loads) {
      auto& [row, slice] = rows[rowNumberOf(key.first, key.second.cause)];
      std::tie(row, slice.start, slice.end) = std::tuple(key.first, summed_from_, now_);
      slice.cycles[key.second] += cycles;
    }
    for (const auto& [number, entry] : rows) {
      const auto& [row, slice] = entry;
      const int64_t room = (slice.end - slice.start) * lanesOf(*timeline_.chip, row);
      add(row, slice, fmt::format("total: {}% of the time", 100 * cyclesOf(slice, false) / room));
    }
    summed_from_ = now_;
  }

  static int64_t cyclesOf(const Slice& slice, bool hidden_only) {
    int64_t total = 0;
    for (const auto& [origin, cycles] : slice.cycles)
      total += origin.hidden || !hidden_only ? cycles : 0;
    return total;
  }

  int rowNumberOf(Row row, isa::Cause cause) const {
    return static_cast<int>(track_) * kRowsPerTrack + static_cast<int>(row) * kCauses +
           (isShared(row) ? 0 : static_cast<int>(cause));
  }

  /// Adds a slice. It takes the cause and the line that most of its work has, and the line is also
  /// its default name.
  void add(Row row, const Slice& slice, const std::string& name = "",
           boost::json::object details = {}) {
    const Origin origin =
        std::ranges::max_element(slice.cycles, {}, [](auto& part) { return part.second; })->first;
    const auto& [path, line] = timeline_.lines[origin.line];
    const std::string location =
        path.empty() ? "no line"
                     : fmt::format("{}:{}", std::filesystem::path(path).filename().string(), line);
    if (!path.empty()) details["line"] = location;
    details["cycle"] = slice.start;
    details["busy_cycles"] = cyclesOf(slice, false);
    if (const int64_t hidden = cyclesOf(slice, true)) details["hidden_cycles"] = hidden;

    const Track& track = timeline_.tracks[track_];
    const std::string_view cause = isa::nameOf(origin.cause);
    std::string label = track.name;
    if (track.is_core) {
      label = fmt::format("{}: {}{}", track.name, labelOf(row),
                          isShared(row) ? "" : fmt::format(" ({})", cause));
    }
    const std::string_view unnamed = path.empty() ? cause : location;
    file_.addSlice(
        {track.chip + 1, fmt::format("chip {}", track.chip), rowNumberOf(row, origin.cause), label},
        name.empty() ? unnamed : name, cause, start_us_ + timeline_.chip->microseconds(slice.start),
        start_us_ + timeline_.chip->microseconds(slice.end), std::move(details));
  }

  TraceFile& file_;
  const Timeline& timeline_;
  Totals totals_;
  double start_us_;
  Budget budget_;
  int64_t interval_;
  /// The cycle at which the first track ran out of slices. The other tracks stop their detail there
  /// too.
  int64_t detail_ends_ = std::numeric_limits<int64_t>::max();

  size_t track_ = 0;
  size_t first_slice_ = 0;
  int64_t now_ = 0;
  /// The totals of the cycles from `summed_from_` to `now_`.
  Summary sum_;
  int64_t summed_from_ = 0;
};

}  // namespace

std::string toTrace(const RecordedRun& run) {
  TraceFile file;
  int64_t cores = 0;
  for (const size_t launch : run.launches)
    cores += std::ranges::count_if(run.distinct[launch].timeline.tracks, &Track::is_core);
  double now_us = 0;
  for (const size_t launch : run.launches) {
    const Recording& recording = run.distinct[launch];
    const Report& report = recording.report;
    file.addSlice({0, "run", 0, "Launches"}, report.kernel, "kernel", now_us,
                  now_us + report.time_us, {{"device", report.device}, {"cycles", report.cycles}});
    LaunchTracer tracer(file, recording, now_us,
                        {kDetailedSlices / cores,
                         std::clamp<int64_t>(kIntervals / cores, 1, kMostIntervalsPerTrack)});
    for (size_t track = 0; track < recording.timeline.tracks.size(); ++track) tracer.trace(track);
    now_us += report.time_us;
  }
  return file.finish();
}

}  // namespace tpusim::traces
