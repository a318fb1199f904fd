#include "runtime/views.h"

#include <algorithm>

#include "runtime/parallel.h"
#include "runtime/profile.h"
#include "traces/timeline/recorder.h"

namespace tpusim::runtime {
namespace {

/// The launches of a page share its limits, but each gets at least one part in this many.
constexpr int64_t kSmallestShare = 64;

/// Two launches of one program can differ only through their control inputs, or through what
/// earlier launches left in flight.
bool areAlike(const Launch& first, const Launch& second) {
  return &first.kernel().program() == &second.kernel().program() &&
         first.report().topology.str() == second.report().topology.str() &&
         first.report().scope == second.report().scope &&
         first.report().call_site == second.report().call_site &&
         first.report().cycles == second.report().cycles &&
         std::ranges::none_of(first.kernel().program().inputs(), &isa::Buffer::is_control_input);
}

traces::Timeline timelineOf(const Launch& launch, int64_t share) {
  traces::Limits limits;
  for (int64_t* limit : {&limits.pieces, &limits.bundles, &limits.summaries}) *limit /= share;
  traces::Recorder recorder(launch.kernel().program(), launch.kernel().chip(), launch.report(),
                            limits);
  launch.replay(recorder);
  return recorder.finish();
}

traces::RecordedRun record(const ViewedRun& run, bool with_prices) {
  traces::RecordedRun recorded{.label = run.label};
  std::vector<const Launch*> distinct;
  for (const Launch* launch : run.launches) {
    const auto twin = std::ranges::find_if(
        distinct, [&](const Launch* earlier) { return areAlike(*earlier, *launch); });
    recorded.launches.push_back(twin - distinct.begin());
    if (twin == distinct.end()) distinct.push_back(launch);
  }
  for (const Launch* launch : distinct) {
    recorded.distinct.push_back(
        {with_prices ? launch->fullReport() : launch->report(),
         timelineOf(*launch, std::min<int64_t>(std::ssize(distinct), kSmallestShare))});
  }
  return recorded;
}

}  // namespace

std::string pageOf(std::span<const ViewedRun> runs, const traces::SourceReader& read) {
  std::vector<traces::RecordedRun> recorded;
  for (const ViewedRun& run : runs) {
    if (run.launches.empty()) badInput("the run launched no kernel, so there is nothing to show");
    recorded.push_back(record(run, true));
  }
  return traces::toHtml(recorded, read);
}

std::string pageOf(std::span<const std::pair<std::string, Result*>> profiled,
                   const traces::SourceReader& read, const compiler::Progress& progress) {
  std::vector<traces::RecordedProfile> recorded;
  for (const auto& [label, run] : profiled) {
    priceOverheads(*run, progress);
    const size_t count = run->launches.size();
    std::vector<traces::Recording> launches(count);
    inParallel(
        count,
        [&](size_t number, const std::function<void()>& /*poll*/) {
          launches[number] = {run->priced_reports[number],
                              timelineOf(run->launches[number],
                                         std::min<int64_t>(std::ssize(launches), kSmallestShare))};
        },
        [&](size_t done) {
          if (progress) progress("recording kernels", done, count);
        });
    recorded.push_back({label, &*run->profile, std::move(launches)});
  }
  return traces::toHtml(recorded, read);
}

std::string traceOf(const ViewedRun& run) { return traces::toTrace(record(run, false)); }

}  // namespace tpusim::runtime
