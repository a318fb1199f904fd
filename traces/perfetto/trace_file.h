#pragma once

#include <boost/json.hpp>

#include <map>
#include <string>

namespace tpusim::traces {

/// Builds a file of Chrome's trace events. Rows appear with their first slice.
class TraceFile {
 public:
  /// A row of the trace. In the format's terms, the group is a process and the row is a thread. A
  /// group is identified by its number and a row by its name, and both are sorted by their numbers.
  struct Row {
    int group;
    std::string group_name;
    int number;
    std::string name;
  };

  /// Two slices of a row must either nest or not overlap at all.
  void addSlice(const Row& row, std::string_view name, std::string_view category, double start_us,
                double end_us, boost::json::object details);
  void addCounter(const Row& row, double time_us, std::string_view series, int64_t value);

  size_t slices() const { return slices_; }
  std::string finish();

 private:
  void announce(const Row& row);
  void add(const Row& row, std::string_view fields, const boost::json::object& details);

  std::string events_;
  size_t slices_ = 0;
  std::map<int, std::map<std::string, int>> threads_;
  int thread_count_ = 0;
};

}  // namespace tpusim::traces
