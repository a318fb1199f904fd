#include "tools/run_kernel/views.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>

#include "isa/files.h"
#include "kernels/built_in.h"
#include "runtime/views.h"

namespace tpusim::cli {
namespace {

struct Setting {
  std::string_view name;
  std::string Options::* field;
};
constexpr Setting kSettings[] = {{"kernel", &Options::kernel},
                                 {"device", &Options::device},
                                 {"compat", &Options::compat},
                                 {"layouts", &Options::layouts}};

/// Names a run by the settings in which it differs from the other.
std::string labelOf(const runtime::Result& run, const Options& own, const Options& other) {
  const traces::Report& report = run.launches.front().report();
  std::vector<std::string> parts;
  for (const auto& [name, field] : kSettings) {
    if (own.*field == other.*field) continue;
    if (field == &Options::device) {
      parts.push_back(own.device.ends_with(".toml") ? own.device : report.device);
    } else {
      parts.push_back(field == &Options::kernel ? own.kernel
                                                : fmt::format("{}={}", name, own.*field));
    }
  }
  return parts.empty() ? std::filesystem::path(own.kernel).filename().string()
                       : fmt::to_string(fmt::join(parts, ", "));
}

runtime::ViewedRun viewOf(const runtime::Result& run, const Options& own, const Options& other) {
  runtime::ViewedRun view{run.launches.empty() ? "" : labelOf(run, own, other)};
  for (const runtime::Launch& launch : run.launches) view.launches.push_back(&launch);
  return view;
}

/// A module from someone else can name any file of this machine, and the page may then be shared.
/// Links are followed first, so that neither one nor `..` leads out of a folder.
bool isShareable(const std::string& file, const Options& options, const Options& other) {
  namespace fs = std::filesystem;
  std::error_code missing;
  const fs::path source = fs::canonical(file, missing);
  if (missing || source.extension() != ".py") return false;
  std::vector<fs::path> roots(options.source_roots.begin(), options.source_roots.end());
  roots.emplace_back(".");
  for (const std::string& kernel : {options.kernel, other.kernel}) {
    if (fs::is_regular_file(kernel, missing)) roots.push_back(fs::absolute(kernel).parent_path());
  }
  return std::ranges::any_of(roots, [&](const fs::path& root) {
    const fs::path folder = fs::canonical(root, missing);
    return !missing && std::ranges::mismatch(folder, source).in1 == folder.end();
  });
}

/// Runs the second kernel of a comparison. It may have other operands, so only the control inputs
/// are carried over.
runtime::Result runAgainst(const Options& options, const std::vector<runtime::Array>& inputs,
                           const Source& first) {
  const runtime::Executable executable = first.with(options).compile(options.passes);
  std::vector<runtime::Array> control_inputs;
  for (const isa::ArrayType& type : executable.inputTypes()) {
    const size_t number = control_inputs.size();
    if (executable.isControlInput(number) &&
        (number >= inputs.size() || inputs[number].type != type)) {
      badInput("--against: input {} is a control input of {}, and the first kernel has no such {}",
               number, options.kernel, type.str());
    }
    control_inputs.push_back(executable.isControlInput(number) ? inputs[number]
                                                               : runtime::Array{type});
  }
  return runtime::Session(options.launch)
      .run(executable, control_inputs, runtime::Mode::kTimingOnly);
}

}  // namespace

Options optionsAgainst(const Options& options) {
  Options other = options;
  for (const std::string& change : options.against) {
    const size_t sign = change.find('=');
    const auto* setting = std::ranges::find(kSettings, change.substr(0, sign), &Setting::name);
    if (sign == std::string::npos || setting == std::end(kSettings)) {
      std::vector<std::string_view> names;
      std::ranges::transform(kSettings, std::back_inserter(names), &Setting::name);
      badInput("--against takes NAME=VALUE, where NAME is one of {}, not '{}'",
               fmt::join(names, ", "), change);
    }
    other.*setting->field = change.substr(sign + 1);
  }
  return other;
}

void writeViews(runtime::Result& run, const std::vector<runtime::Array>& inputs,
                const Source& source, const Options& options) {
  const Options other = optionsAgainst(options);
  std::vector<runtime::ViewedRun> views{viewOf(run, options, other)};
  if (!options.trace.empty())
    writeFile(options.trace,
              run.profile ? traces::toTrace(*run.profile) : runtime::traceOf(views[0]));
  if (!options.xprof.empty()) traces::saveForXprof(*run.profile, options.xprof);
  if (options.html.empty()) return;

  runtime::Result second;
  if (!options.against.empty()) {
    second = runAgainst(other, inputs, source);
    if (run.profile.has_value() != second.profile.has_value())
      badInput("--against cannot put a kernel beside a whole program");
    views.push_back(viewOf(second, other, options));
  }
  const bool has_built_in = kernels::builtIn(options.kernel) || kernels::builtIn(other.kernel);
  const auto read = [&](const std::string& file) {
    const auto carried = has_built_in ? kernels::builtInSource(file) : std::nullopt;
    if (carried) return std::string(*carried);
    return isShareable(file, options, other) ? traces::readPythonSource(file) : "";
  };
  if (!run.profile) return writeFile(options.html, runtime::pageOf(views, read));
  std::vector<std::pair<std::string, runtime::Result*>> profiled{{views[0].label, &run}};
  if (second.profile) profiled.emplace_back(views[1].label, &second);
  writeFile(options.html, runtime::pageOf(profiled, read));
}

}  // namespace tpusim::cli
