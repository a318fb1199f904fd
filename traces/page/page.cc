// Assembles a page from the viewer's HTML, style and script, and from the data of a run.
#include <boost/algorithm/string/replace.hpp>

#include <algorithm>
#include <filesystem>

#include "isa/embedded.h"
#include "isa/files.h"
#include "traces/page/data.h"

namespace tpusim::traces {

/// Defined by the build, over traces/viewer.
std::span<const EmbeddedFile> viewerFiles();

namespace {

namespace json = boost::json;

std::string_view viewerFile(std::string_view name) {
  return std::ranges::find(viewerFiles(), name, &EmbeddedFile::name)->contents;
}

std::string pageOf(const json::object& data) {
  // Only markup that begins with `<` can end a script element, and JSON has that only in strings.
  const std::string safe = boost::replace_all_copy(json::serialize(data), "<", "\\u003c");
  std::string page(viewerFile("page"));
  boost::replace_first(page, "<!--style-->", fmt::format("<style>{}</style>", viewerFile("style")));
  boost::replace_first(
      page, "<!--scripts-->",
      fmt::format(R"(<script id="data" type="application/json">{}</script><script>{}</script>)",
                  safe, viewerFile("bundle")));
  return page;
}

}  // namespace

std::string readPythonSource(const std::string& file) {
  std::error_code ignored;
  if (!file.ends_with(".py") || !std::filesystem::is_regular_file(file, ignored)) return "";
  try {
    return readFile(file);
  } catch (const Error&) {
    return "";  // The page says that the text is missing.
  }
}

std::string toHtml(std::span<const RecordedRun> runs, const SourceReader& read) {
  json::array data;
  for (const RecordedRun& run : runs) {
    json::array launches;
    double time_us = 0;
    for (size_t number = 0; number < run.distinct.size(); ++number) {
      const auto count = std::ranges::count(run.launches, number);
      json::object launch = launchData(run.distinct[number], read);
      launch["count"] = count;
      launches.push_back(std::move(launch));
      time_us += static_cast<double>(count) * run.distinct[number].report.time_us;
    }
    data.push_back({{"label", run.label}, {"time_us", time_us}, {"launches", std::move(launches)}});
  }
  return pageOf(json::object{{"runs", std::move(data)}});
}

std::string toHtml(std::span<const RecordedProfile> profiles, const SourceReader& read) {
  json::array data;
  for (const RecordedProfile& profile : profiles) data.push_back(profileData(profile, read));
  return pageOf(json::object{{"profiles", std::move(data)}});
}

std::string toHtml(const PipelineReport& report) {
  return pageOf(json::object{{"pipeline", pipelineData(report)}});
}

}  // namespace tpusim::traces
