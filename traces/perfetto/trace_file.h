#pragma once

#include <boost/json.hpp>

#include <map>
#include <string>

namespace tpusim::traces {

/// Builds a file of Chrome's trace events. Rows appear with their first slice.
class TraceFile {
 public:
  /// A process and a thread, in the format's terms. The group is identified by its number
  /// and the row by its name. The numbers also order them.
  struct Row {
    int group;
    std::string group_name;
    int number;
    std::string name;
  };

  /// The slices of a row must nest or be apart.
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
