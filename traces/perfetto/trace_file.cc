#include "traces/perfetto/trace_file.h"

#include <fmt/format.h>

#include <cmath>

namespace tpusim::traces {
namespace {

namespace json = boost::json;

constexpr int kTraceSchema = 1;
/// Perfetto takes a thread whose id is a process's for its main thread, and 0 for the idle task.
constexpr int kFirstProcess = 1;
constexpr int kFirstThread = 1'000'000;

std::string inQuotes(std::string_view text) { return json::serialize(json::string(text)); }

/// Perfetto counts whole nanoseconds. Rounding both ends, not the length, keeps neighbours apart.
int64_t nanoseconds(double us) { return std::llround(us * 1000); }

std::string timeText(int64_t ns) { return fmt::format("{}.{:03}", ns / 1000, ns % 1000); }

}  // namespace

void TraceFile::add(const Row& row, std::string_view fields, const json::object& details) {
  events_ += fmt::format(R"({}{{{},"pid":{},"tid":{},"args":{}}})", events_.empty() ? "" : ",\n",
                         fields, kFirstProcess + row.group, threads_[row.group][row.name],
                         json::serialize(details));
}

void TraceFile::announce(const Row& row) {
  const bool is_new_group = !threads_.contains(row.group);
  if (!threads_[row.group].emplace(row.name, kFirstThread + thread_count_).second) return;
  ++thread_count_;
  if (is_new_group) {
    add(row, R"("ph":"M","name":"process_name")", {{"name", row.group_name}});
    add(row, R"("ph":"M","name":"process_sort_index")", {{"sort_index", row.group}});
  }
  add(row, R"("ph":"M","name":"thread_name")", {{"name", row.name}});
  add(row, R"("ph":"M","name":"thread_sort_index")", {{"sort_index", row.number}});
}

void TraceFile::addSlice(const Row& row, std::string_view name, std::string_view category,
                         double start_us, double end_us, json::object details) {
  announce(row);
  ++slices_;
  const int64_t start = nanoseconds(start_us);
  add(row,
      fmt::format(R"("ph":"X","name":{},"cat":{},"ts":{},"dur":{})", inQuotes(name),
                  inQuotes(category), timeText(start), timeText(nanoseconds(end_us) - start)),
      details);
}

void TraceFile::addCounter(const Row& row, double time_us, std::string_view series, int64_t value) {
  announce(row);
  add(row,
      fmt::format(R"("ph":"C","name":{},"ts":{})", inQuotes(row.name),
                  timeText(nanoseconds(time_us))),
      json::object{{series, value}});
}

std::string TraceFile::finish() {
  return fmt::format(
      R"({{"displayTimeUnit":"ns","otherData":{{"format":"tpusim-trace","schema":{}}},)"
      "\"traceEvents\":[\n{}\n]}}\n",
      kTraceSchema, std::exchange(events_, {}));
}

}  // namespace tpusim::traces
