// Writes reports, advice and errors as JSON. docs/reference/reports.md defines the keys.
#include <boost/json.hpp>
#include <boost/locale/encoding_utf.hpp>

#include "traces/render.h"

namespace tpusim::traces {
namespace {

namespace json = boost::json;

json::value accuracyJson(const std::optional<isa::Accuracy>& accuracy) {
  if (!accuracy) return nullptr;
  const auto ifMeasured = [&](double percent) {
    return accuracy->measurements > 0 ? json::value(percent) : json::value(nullptr);
  };
  return {{"measurements", accuracy->measurements},
          {"median_percent", ifMeasured(accuracy->median_percent)},
          {"p90_percent", ifMeasured(accuracy->p90_percent)}};
}

std::string textOf(const json::value& value) { return validUtf8(json::serialize(value)); }

json::string_view key(std::string_view name) { return {name.data(), name.size()}; }

json::object objectOf(const MemoryUse& memory) {
  json::array buffers;
  for (const BufferUse& buffer : memory.buffers) {
    buffers.push_back({{"name", buffer.name},
                       {"bytes", buffer.bytes},
                       {"padding_bytes", buffer.padding_bytes},
                       {"copies", buffer.copies},
                       {"at_peak", buffer.at_peak}});
  }
  return {{"peak_bytes", memory.peakBytes()},
          {"limit_bytes", memory.limit_bytes},
          {"buffers", buffers}};
}

json::object objectOf(const Traffic& traffic) {
  return {{"sent_bytes", traffic.sent_bytes}, {"copies", traffic.copies}};
}

/// The far end of a DCN port is null.
json::object objectOf(const LinkUse& use, const Report& report) {
  const auto end = [](int chip) { return chip == isa::kDcn ? json::value() : json::value(chip); };
  return {{"source", end(use.link.source)},
          {"target", end(use.link.target)},
          {"bytes", use.bytes},
          {"busy_cycles", use.busy_cycles},
          {"utilization", report.shareOf(use.busy_cycles)}};
}

json::object objectOf(const ChipUse& use, const Report& report) {
  const Index coordinates = report.topology.coordinatesOf(use.chip);
  return {{"chip", use.chip},
          {"slice", report.topology.sliceOf(use.chip)},
          {"coordinates", json::array(coordinates.begin(), coordinates.end())},
          {"cycles", use.cycles},
          {"body_cycles", use.body_cycles},
          {"sent_bytes", use.sent_bytes},
          {"received_bytes", use.received_bytes}};
}

json::array arrayOf(const std::vector<LineCycles>& lines) {
  json::array array;
  for (const LineCycles& line : lines)
    array.push_back({{"location", line.location},
                     {"cycles", line.cycles},
                     {"instructions", line.instructions}});
  return array;
}

json::array arrayOf(const std::vector<Rewrite>& rewrites) {
  json::array array;
  for (const Rewrite& rewrite : rewrites) {
    array.push_back({{"what", rewrite.what},
                     {"location", rewrite.location},
                     {"instructions", rewrite.instructions},
                     {"cycles", rewrite.cycles}});
  }
  return array;
}

json::array arrayOf(const std::vector<Advice>& advice) {
  json::array array;
  for (const Advice& item : advice)
    array.push_back({{"kind", item.kind},
                     {"location", item.location},
                     {"message", item.message},
                     {"saves_cycles", item.saves_cycles}});
  return array;
}

json::object objectOf(const Report& report) {
  json::array chips;
  for (const ChipUse& chip : report.chips) chips.push_back(objectOf(chip, report));
  json::array links;
  for (const LinkUse& link : report.links) links.push_back(objectOf(link, report));
  json::object units;
  for (const Unit unit : all<Unit>()) {
    units[key(nameOf(unit))] = {{"busy_cycles", report.busy_cycles[unit]},
                                {"utilization", report.utilization(unit)}};
  }
  json::object stalls;
  for (const StallReason reason : all<StallReason>())
    stalls[key(keyOf(reason))] = report.stalls[reason];
  json::object overheads;
  for (const isa::Cause cause : kOverheads) {
    const Overhead& overhead = report.overhead[cause];
    overheads[key(isa::nameOf(cause))] = {
        {"instructions", overhead.instructions},
        {"cycles", overhead.cycles ? json::value(*overhead.cycles) : json::value()}};
  }
  json::object instructions;
  for (const auto& [mnemonic, count] : report.instructions) instructions[mnemonic] = count;
  json::value search;
  if (report.layout_search)
    search = {{"saved_cycles", report.layout_search->saved_cycles},
              {"lines", arrayOf(report.layout_search->lines)}};
  json::array warnings;
  for (const Warning& warning : report.warnings) {
    warnings.push_back(
        {{"code", warning.code}, {"message", warning.message}, {"location", warning.location}});
  }
  const std::optional<Unit> bound = report.bound();
  return {
      {"kernel", report.kernel},
      {"device", report.device},
      {"grid", json::array(report.grid.begin(), report.grid.end())},
      {"scope", report.scope},
      {"call_site", report.call_site},
      {"cycles", report.cycles},
      {"time_us", report.time_us},
      {"body_cycles", report.body_cycles},
      {"wait_cycles", report.wait_cycles},
      {"bound_by", key(bound ? nameOf(*bound) : "latency")},
      {"advice", report.advice ? json::value(arrayOf(*report.advice)) : json::value()},
      {"units", units},
      {"stalls", stalls},
      {"overhead", overheads},
      {"vmem", objectOf(report.vmem)},
      {"smem", objectOf(report.smem)},
      {"hbm", {{"read_bytes", report.hbm_read_bytes}, {"written_bytes", report.hbm_written_bytes}}},
      {"ici", objectOf(report.ici)},
      {"dcn", objectOf(report.dcn)},
      {"topology", report.topology.str()},
      {"cores_per_chip", report.cores_per_chip},
      {"sparse_cores", report.sparse_cores},
      {"chips", chips},
      {"slowest_chip", report.slowest_chip},
      {"links", links},
      {"busiest_link", links.empty() ? json::value() : links.front()},
      {"lines", arrayOf(report.lines)},
      {"rewrites", arrayOf(report.rewrites)},
      {"relayouts", arrayOf(report.relayouts)},
      {"movements", arrayOf(report.movements)},
      {"instructions", instructions},
      {"layout_search", search},
      {"warnings", warnings},
      {"assumed", json::value_from(report.assumed)},
      {"operand_type", key(isa::nameOf(report.operand_type))},
      {"accuracy", accuracyJson(report.accuracy)}};
}

}  // namespace

std::string validUtf8(const std::string& text) {
  return boost::locale::conv::utf_to_utf<char>(text);
}

std::string toJson(const std::vector<Advice>& advice) { return textOf(arrayOf(advice)); }

std::string toJson(const Report& report) { return textOf(objectOf(report)); }

std::string toJson(std::span<const Report> reports) {
  json::array objects;
  double time_us = 0;
  for (const Report& report : reports) {
    objects.push_back(objectOf(report));
    time_us += report.time_us;
  }
  return textOf(json::object{{"schema", kSchema}, {"time_us", time_us}, {"reports", objects}}) +
         "\n";
}

std::string toJson(const Error& error) {
  const auto orNull = [](const std::string& text) {
    return text.empty() ? json::value() : json::value(text);
  };
  const ErrorFields& fields = error.fields();
  const json::object object{{"kind", key(nameOf(fields.kind))},
                            {"code", orNull(fields.code)},
                            {"message", fields.message},
                            {"location", orNull(fields.location)},
                            {"operation", orNull(fields.operation)},
                            {"remedy", orNull(fields.remedy)}};
  return textOf(json::object{{"schema", kSchema}, {"error", object}}) + "\n";
}

}  // namespace tpusim::traces
