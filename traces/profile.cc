#include "traces/profile.h"

#include <boost/json.hpp>

#include <algorithm>
#include <map>

#include "traces/render.h"

namespace tpusim::traces {
namespace {

namespace json = boost::json;

constexpr size_t kListedOperations = 10;

std::string timeText(double us) {
  return us >= 1e4 ? fmt::format("{:.2f} ms", us / 1e3) : fmt::format("{:.2f} us", us);
}

std::string kindsText(const Profile& profile) {
  std::map<std::string, std::pair<double, double>> by_kind;
  for (const ProfiledOperation& operation : profile.operations) {
    by_kind[operation.kind].first += operation.time_us;
    by_kind[operation.kind].second += operation.duration_us;
  }
  std::vector<std::pair<std::string, std::pair<double, double>>> sorted(by_kind.begin(),
                                                                        by_kind.end());
  std::ranges::sort(sorted, {},
                    [](const auto& entry) { return std::pair(-entry.second.first, entry.first); });
  std::string text;
  for (const auto& [kind, times] : sorted) {
    text += fmt::format(
        "  {:<12} {:>11} {:>4.0f}%{}\n", kind, timeText(times.first),
        100 * times.first / profile.time_us,
        kind == "collective" ? fmt::format("  exposed, of {} in all", timeText(times.second)) : "");
  }
  return text;
}

std::string operationsText(const Profile& profile) {
  std::vector<const ProfiledOperation*> sorted;
  for (const ProfiledOperation& operation : profile.operations) sorted.push_back(&operation);
  std::ranges::sort(sorted, {},
                    [](const ProfiledOperation* each) { return std::pair(-each->time_us, each); });
  sorted.resize(std::min(sorted.size(), kListedOperations));
  std::string text = fmt::format("  {:<32} {:>6} {:>11} {:>5}  {:<8}\n", "operation", "calls",
                                 "time", "", "bound by");
  for (const ProfiledOperation* each : sorted) {
    text +=
        fmt::format("  {:<32} {:>6} {:>11} {:>4.0f}%  {:<8}  {}{}{}\n", each->name, each->calls,
                    timeText(each->time_us), 100 * each->time_us / profile.time_us, each->bound_by,
                    each->location, each->scope.empty() ? "" : "  ", each->scope);
  }
  return text;
}

json::object objectOf(const ProfiledOperation& operation) {
  return {{"name", operation.name},
          {"kind", operation.kind},
          {"location", operation.location},
          {"scope", operation.scope},
          {"calls", operation.calls},
          {"time_us", operation.time_us},
          {"duration_us", operation.duration_us},
          {"flops", operation.flops},
          {"hbm_bytes", operation.hbm_bytes},
          {"ici_bytes", operation.ici_bytes},
          {"bound_by", operation.bound_by},
          {"on_sparse_cores", operation.on_sparse_cores}};
}

}  // namespace

std::pair<std::string, double> Profile::bound() const {
  std::map<std::string, double> times;
  for (const ProfiledOperation& operation : operations)
    times[operation.bound_by] += operation.time_us;
  if (time_us == 0) return {"latency", 0};
  const auto& [name, time] =
      *std::ranges::max_element(times, {}, [](const auto& entry) { return entry.second; });
  return {name, time / time_us};
}

std::string toText(const Profile& profile) {
  const auto [bound, share] = profile.bound();
  std::string text = fmt::format(
      "{} on {}{}: {:.0f}% of the MXU's bf16 peak, and bound by {} for {:.0f}% of the time\n",
      timeText(profile.time_us), profile.device, profile.chips > 1 ? " " + profile.topology : "",
      100 * profile.mxuShare(), bound, 100 * share);
  text += fmt::format("HBM peaks at {} of {}\n", sizeText(profile.peak_hbm_bytes),
                      sizeText(profile.hbm_capacity_bytes));
  if (profile.time_us > 0)
    text += fmt::format("\n{}\n{}", kindsText(profile), operationsText(profile));
  for (const Warning& warning : profile.warnings)
    text += fmt::format("\n  warning ({}): {}\n    at {}\n", warning.code, warning.message,
                        warning.location);
  return text;
}

std::string toJson(const Profile& profile) {
  json::array operations;
  for (const ProfiledOperation& operation : profile.operations)
    operations.push_back(objectOf(operation));
  json::array arrays;
  for (const LiveArray& array : profile.arrays_at_peak)
    arrays.push_back({{"type", array.type},
                      {"bytes", array.bytes},
                      {"origin", array.origin},
                      {"location", array.location}});
  json::array warnings;
  for (const Warning& warning : profile.warnings)
    warnings.push_back(
        {{"code", warning.code}, {"message", warning.message}, {"location", warning.location}});
  json::value overheads;
  if (profile.overhead_us) {
    json::object& by_cause = overheads.emplace_object();
    for (const isa::Cause cause : kOverheads)
      by_cause[isa::nameOf(cause)] = (*profile.overhead_us)[cause];
  }
  return validUtf8(json::serialize(json::object{{"schema", kSchema},
                                                {"device", profile.device},
                                                {"topology", profile.topology},
                                                {"chips", profile.chips},
                                                {"cycles", profile.cycles},
                                                {"time_us", profile.time_us},
                                                {"flops", profile.flops},
                                                {"mxu_share", profile.mxuShare()},
                                                {"bound_by", profile.bound().first},
                                                {"peak_hbm_bytes", profile.peak_hbm_bytes},
                                                {"hbm_capacity_bytes", profile.hbm_capacity_bytes},
                                                {"peak_vmem_bytes", profile.peak_vmem_bytes},
                                                {"arrays_at_peak", arrays},
                                                {"overhead_us", overheads},
                                                {"operations", operations},
                                                {"warnings", warnings}})) +
         "\n";
}

}  // namespace tpusim::traces
