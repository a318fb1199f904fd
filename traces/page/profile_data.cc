// The data of a whole program's profile for a page.
#include <algorithm>

#include "traces/page/data.h"

namespace tpusim::traces {

namespace json = boost::json;

json::object profileData(const RecordedProfile& recorded, const SourceReader& read) {
  const Profile& profile = *recorded.profile;
  json::object data = json::parse(toJson(profile)).as_object();
  data["label"] = recorded.label;
  for (size_t number = 0; number < profile.operations.size(); ++number) {
    // A kernel with control inputs has a launch for each distinct set of them. The page shows the
    // most frequent.
    const auto& launches = profile.operations[number].launches;
    data["operations"].at(number).as_object()["launch"] =
        std::ranges::max(launches, {}, &std::pair<size_t, int64_t>::second).first;
  }
  json::array& launches = data["launches"].emplace_array();
  for (const Recording& recording : recorded.launches)
    launches.push_back(launchData(recording, read));

  // Integers are shorter in JSON than fractions, so starts are given in nanoseconds and HBM in KiB.
  json::array spans;
  for (const ProfileSpan& span : profile.spans) {
    const int64_t start = std::llround(1000 * span.start_us);
    spans.insert(spans.end(), {span.operation, start, std::llround(1000 * span.end_us) - start,
                               span.hbm_bytes >> 10});
  }
  data["spans"] = std::move(spans);
  data["spans_end_us"] = profile.spans_end_us;
  data["has_all_spans"] = profile.spans_end_us >= profile.time_us;
  return data;
}

}  // namespace tpusim::traces
