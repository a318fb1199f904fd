#include <boost/json.hpp>

#include "traces/render.h"

namespace tpusim::traces {
namespace {

namespace json = boost::json;

constexpr int kSchema = 1;

json::string_view key(std::string_view name) { return {name.data(), name.size()}; }

json::object objectOf(const MemoryUse& memory) {
  json::array buffers;
  for (const BufferUse& buffer : memory.buffers) {
    buffers.push_back({{"name", buffer.name},
                       {"bytes", buffer.bytes},
                       {"padding_bytes", buffer.padding_bytes},
                       {"copies", buffer.copies}});
  }
  return {{"peak_bytes", memory.peakBytes()},
          {"limit_bytes", memory.limit_bytes},
          {"buffers", buffers}};
}

json::object objectOf(const Report& report) {
  json::object units;
  for (const Unit unit : all<Unit>()) {
    units[key(nameOf(unit))] = {{"busy_cycles", report.busy_cycles[unit]},
                                {"utilization", report.utilization(unit)}};
  }
  json::object overheads;
  for (const isa::Cause cause : kOverheads) {
    const Overhead& overhead = report.overhead[cause];
    overheads[key(isa::nameOf(cause))] = {
        {"instructions", overhead.instructions},
        {"cycles", overhead.cycles ? json::value(*overhead.cycles) : json::value()}};
  }
  json::array lines;
  for (const LineCycles& line : report.lines)
    lines.push_back({{"location", line.location}, {"cycles", line.cycles}});
  json::array rewrites;
  for (const Rewrite& rewrite : report.rewrites) {
    rewrites.push_back({{"what", rewrite.what},
                        {"location", rewrite.location},
                        {"instructions", rewrite.instructions},
                        {"cycles", rewrite.cycles}});
  }
  json::array warnings;
  for (const Warning& warning : report.warnings) {
    warnings.push_back(
        {{"code", warning.code}, {"message", warning.message}, {"location", warning.location}});
  }
  const std::optional<Unit> bound = report.bound();
  return {
      {"kernel", report.kernel},
      {"device", report.device},
      {"cycles", report.cycles},
      {"time_us", report.time_us},
      {"body_cycles", report.body_cycles},
      {"bound_by", key(bound ? nameOf(*bound) : "latency")},
      {"units", units},
      {"overhead", overheads},
      {"vmem", objectOf(report.vmem)},
      {"smem", objectOf(report.smem)},
      {"hbm", {{"read_bytes", report.hbm_read_bytes}, {"written_bytes", report.hbm_written_bytes}}},
      {"ici", json::object{{"sent_bytes", 0}}},  // A launch runs on one chip.
      {"lines", lines},
      {"rewrites", rewrites},
      {"warnings", warnings},
      {"assumed", json::value_from(report.assumed)}};
}

}  // namespace

std::string toJson(const Report& report) { return json::serialize(objectOf(report)); }

std::string toJson(std::span<const Report> reports) {
  json::array objects;
  double time_us = 0;
  for (const Report& report : reports) {
    objects.push_back(objectOf(report));
    time_us += report.time_us;
  }
  return json::serialize(
             json::object{{"schema", kSchema}, {"time_us", time_us}, {"reports", objects}}) +
         "\n";
}

}  // namespace tpusim::traces
