#include "traces/pipeline_render.h"

#include <boost/json.hpp>

#include <algorithm>
#include <map>

#include "traces/render.h"

namespace tpusim::traces {
namespace {

namespace json = boost::json;

constexpr int kPictureWidth = 56;
constexpr size_t kSlowestKernels = 6;

std::string pictureOf(const PipelineReport& report, const std::string& mesh) {
  std::string picture(kPictureWidth, '.');
  for (const FragmentSpan& fragment : report.fragments) {
    if (fragment.mesh != mesh) continue;
    const char symbol =
        fragment.microbatch < 0 ? '#' : (fragment.backward ? 'a' : '0') + fragment.microbatch % 10;
    for (int column = 0; column < kPictureWidth; ++column) {
      const double time = (column + 0.5) * report.time_us / kPictureWidth;
      if (time >= fragment.start_us && time < fragment.end_us) picture[column] = symbol;
    }
  }
  return picture;
}

struct Total {
  int count = 0;
  double time_us = 0;
  int64_t bytes = 0;
};

std::string routesText(const PipelineReport& report) {
  std::map<std::string, Total> routes;
  for (const TransferSpan& transfer : report.transfers) {
    Total& total =
        routes[fmt::format("{} -> {} ({})", transfer.source, transfer.target, transfer.network)];
    total = {total.count + 1, total.time_us + transfer.end_us - transfer.start_us,
             total.bytes + transfer.bytes};
  }
  if (routes.empty()) return "";
  std::string text =
      fmt::format("\n  {:<24} {:>9} {:>11} {:>10}\n", "route", "transfers", "in all", "mean us");
  for (const auto& [route, total] : routes)
    text += fmt::format("  {:<24} {:>9} {:>11} {:>10.2f}\n", route, total.count,
                        sizeText(total.bytes), total.time_us / total.count);
  return text;
}

std::string kernelsText(const PipelineReport& report) {
  using Kind = std::pair<std::string, std::string>;
  std::map<Kind, Total> kinds;
  double busy_us = 0;
  for (const FragmentSpan& fragment : report.fragments) {
    for (const KernelSpan& kernel : fragment.kernels) {
      Total& total = kinds[{kernel.name, kernel.location}];
      total = {total.count + 1, total.time_us + kernel.end_us - kernel.start_us};
      busy_us += kernel.end_us - kernel.start_us;
    }
  }
  if (kinds.empty()) return "";
  std::vector<std::pair<Kind, Total>> sorted(kinds.begin(), kinds.end());
  std::ranges::sort(
      sorted, {}, [](const auto& entry) { return std::pair(-entry.second.time_us, entry.first); });
  sorted.resize(std::min(sorted.size(), kSlowestKernels));
  std::string text = fmt::format("\n  {:<32} {:>6} {:>8}\n", "slowest steps", "runs", "of busy");
  for (const auto& [kind, total] : sorted)
    text += fmt::format("  {:<32} {:>6} {:>7.0f}%  {}\n", kind.first, total.count,
                        100 * total.time_us / busy_us, kind.second);
  return text;
}

template <typename Item, typename Convert>
json::array arrayOf(const std::vector<Item>& items, Convert convert) {
  json::array array;
  for (const Item& item : items) array.push_back(convert(item));
  return array;
}

json::object objectOf(const MeshReport& mesh) {
  return {
      {"name", mesh.name},       {"slice", mesh.slice},   {"chips", json::value_from(mesh.chips)},
      {"busy_us", mesh.busy_us}, {"bubble", mesh.bubble}, {"peak_hbm_bytes", mesh.peak_hbm_bytes}};
}

json::object objectOf(const KernelSpan& kernel) {
  return {{"name", kernel.name},
          {"location", kernel.location},
          {"start_us", kernel.start_us},
          {"end_us", kernel.end_us}};
}

json::object objectOf(const FragmentSpan& fragment) {
  return {
      {"mesh", fragment.mesh},
      {"name", fragment.name},
      {"microbatch", fragment.microbatch < 0 ? json::value() : json::value(fragment.microbatch)},
      {"backward", fragment.backward},
      {"start_us", fragment.start_us},
      {"end_us", fragment.end_us},
      {"steps", arrayOf(fragment.kernels, [](const KernelSpan& each) { return objectOf(each); })}};
}

json::object objectOf(const TransferSpan& transfer) {
  return {{"source", transfer.source},     {"target", transfer.target},
          {"network", transfer.network},   {"bytes", transfer.bytes},
          {"start_us", transfer.start_us}, {"end_us", transfer.end_us}};
}

json::object objectOf(const Warning& warning) {
  return {{"code", warning.code}, {"message", warning.message}, {"location", warning.location}};
}

}  // namespace

std::string toText(const PipelineReport& report) {
  size_t width = 4;
  for (const MeshReport& mesh : report.meshes) width = std::max(width, mesh.name.size());
  std::string text = fmt::format(
      "{} on {} mesh{} of {}: {:.2f} us, bubble {:.0f}%\n\n", report.schedule, report.meshes.size(),
      report.meshes.size() == 1 ? "" : "es", report.device, report.time_us, 100 * report.bubble);
  text += fmt::format("  {:<{}}  slice  chips {:>11}  bubble {:>11}  time ->\n", "mesh", width,
                      "busy us", "peak HBM");
  for (const MeshReport& mesh : report.meshes) {
    text += fmt::format("  {:<{}}  {:>5}  {:>5} {:>11.2f}  {:>5.0f}% {:>11}  {}\n", mesh.name,
                        width, mesh.slice, mesh.chips.size(), mesh.busy_us, 100 * mesh.bubble,
                        sizeText(mesh.peak_hbm_bytes), pictureOf(report, mesh.name));
  }
  text += routesText(report) + kernelsText(report);
  for (const Warning& warning : report.warnings)
    text += fmt::format("\n  warning ({}): {}\n    at {}\n", warning.code, warning.message,
                        warning.location);
  return text;
}

std::string toJson(const PipelineReport& report, std::span<const Report> launches) {
  const auto convert = [](const auto& item) { return objectOf(item); };
  const json::object own = {{"time_us", report.time_us},
                            {"device", report.device},
                            {"schedule", report.schedule},
                            {"bubble", report.bubble},
                            {"meshes", arrayOf(report.meshes, convert)},
                            {"fragments", arrayOf(report.fragments, convert)},
                            {"transfers", arrayOf(report.transfers, convert)},
                            {"warnings", arrayOf(report.warnings, convert)}};
  json::object document = json::parse(toJson(launches)).as_object();
  for (const auto& member : own) document[member.key()] = member.value();
  return json::serialize(document) + "\n";
}

}  // namespace tpusim::traces
