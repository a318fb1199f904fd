// `run-kernel`. docs/run-kernel.md is its manual.
#include <algorithm>
#include <csignal>
#include <cstdio>

#include "isa/files.h"
#include "isa/listing.h"
#include "tools/run_kernel/check_passes.h"
#include "tools/run_kernel/inputs.h"
#include "tools/run_kernel/tables.h"
#include "tools/run_kernel/views.h"
#include "traces/pipeline_render.h"
#include "traces/render.h"
#include "traces/views.h"

namespace tpusim::cli {
namespace {

enum ExitStatus : uint8_t { kSuccess = 0, kKernelIsWrong = 1, kCannotRun = 2 };

void complain(std::string_view message) {
  std::fflush(stdout);
  fmt::print(stderr, "run-kernel: {}{}", message, message.ends_with('\n') ? "" : "\n");
}

void saveOutputs(const driver::Run& run, const std::string& path) {
  std::vector<std::pair<std::string, const driver::Array*>> named;
  named.reserve(run.outputs.size());
  for (const driver::Output& output : run.outputs)
    named.emplace_back(outputName(named.size()), &output.array);
  const bool is_one_array = path.ends_with(".npy");
  if (is_one_array && named.size() != 1)
    badInput("{} can hold one array, and the kernel has {} outputs; use .npz", path, named.size());
  writeFile(path, is_one_array ? arrays::toNpy(*named[0].second) : arrays::toNpz(named));
}

void emitJson(const std::string& text, const std::string& path) {
  path == "-" ? fmt::print("{}", text) : writeFile(path, text);
}

void publish(const driver::Run& run, const std::vector<Warning>& warnings, const Options& options,
             FILE* for_people) {
  std::vector<traces::Report> reports;
  reports.reserve(run.launches.size());
  for (const driver::Launch& launch : run.launches) reports.push_back(launch.fullReport());
  for (const traces::Report& report : reports) {
    if (options.json != "-")
      fmt::print(for_people, "{}{}", &report == reports.data() ? "" : "\n", traces::toText(report));
  }
  // These are about the run as a whole, and people have already had them on standard error.
  if (!reports.empty())
    reports[0].warnings.insert(reports[0].warnings.end(), warnings.begin(), warnings.end());
  if (!options.json.empty()) emitJson(traces::toJson(reports), options.json);
}

ExitStatus printTables(const Options& options) {
  const std::vector<std::string> devices = devicesFor(options.device);
  if (options.list_devices)
    options.json.empty() ? fmt::print("{}", deviceTable(devices))
                         : emitJson(deviceJson(devices), options.json);
  if (options.compat_costs) fmt::print("{}", compatCosts(devices));
  if (options.layout_costs) fmt::print("{}", layoutCosts(devices));
  if (!options.draw.empty()) fmt::print("{}", drawLayouts(options));
  return kSuccess;
}

ExitStatus runPipeline(const Source& source, const Options& options,
                       const std::vector<arrays::StoredArray>& stored,
                       std::vector<Warning> warnings) {
  if (options.check_passes || !options.against.empty())
    badInput("--check-passes and --against take a kernel, not a program over several meshes");
  FILE* for_people = options.dump || options.json == "-" ? stderr : stdout;
  std::function<void(const std::string&)> explain;
  if (options.mpmd_explain)
    explain = [&](const std::string& line) { fmt::print(for_people, "{}\n", line); };
  const pipeline::Pipeline program = source.compilePipeline(explain);
  const std::vector<driver::Array> inputs =
      options.inputs.empty() ? randomInputs(program, options.seed, options.timing_only, warnings)
                             : bindInputs(stored, program, warnings);
  const auto golden = options.expect.empty() ? std::vector<driver::Array>()
                                             : readGolden(options.expect, program.outputTypes());
  for (const auto& kernel : program.kernels()) {
    if (options.dump) fmt::print("{}", isa::printListing(kernel->program()));
  }

  pipeline::Run run = program.run(inputs, options.timing_only, options.launch);
  std::ranges::copy(warnings, std::back_inserter(run.report.warnings));
  const driver::Run values{.outputs = std::move(run.outputs)};
  if (!options.output.empty()) saveOutputs(values, options.output);
  fmt::print(for_people, "{}", traces::toText(run.report));
  if (!options.json.empty()) emitJson(traces::toJson(run.report, run.launches), options.json);
  if (!options.html.empty()) writeFile(options.html, traces::toHtml(run.report));
  if (!options.trace.empty()) writeFile(options.trace, traces::toTrace(run.report));
  if (std::fflush(stdout) != 0) badInput("cannot write to standard output");
  if (options.expect.empty()) return kSuccess;
  const std::string problems = describeDifferences(values.outputs, golden, options.tolerance);
  if (problems.empty()) {
    fmt::print(for_people, "The outputs match {}.\n", options.expect);
    return kSuccess;
  }
  complain(fmt::format("the outputs do not match {}\n{}", options.expect, problems));
  return kKernelIsWrong;
}

ExitStatus runKernel(const Options& options) {
  for (const std::string& plugin : options.plugins) compiler::loadPassPlugin(plugin);
  std::vector<Warning> warnings;
  std::vector<arrays::StoredArray> stored = readInputs(options.inputs, warnings);
  std::vector<Shape> shapes;
  std::ranges::transform(stored, std::back_inserter(shapes), &arrays::StoredArray::shape);
  const Source source(options, shapes);
  if (source.isPipeline()) return runPipeline(source, options, stored, warnings);
  const driver::Executable executable = source.compileAndDump();
  warnings.insert(warnings.end(), executable.warnings().begin(), executable.warnings().end());

  const std::vector<driver::Array> inputs =
      options.inputs.empty() ? randomInputs(executable, options.seed, options.timing_only, warnings)
                             : bindInputs(std::exchange(stored, {}), executable, warnings);
  const auto golden = options.expect.empty() ? std::vector<driver::Array>()
                                             : readGolden(options.expect, executable.outputTypes());
  for (const Warning& warning : warnings)
    complain(fmt::format("warning: {}: {}", warning.location, warning.message));

  FILE* for_people = options.dump || options.json == "-" ? stderr : stdout;
  for (const auto& kernel : executable.kernels()) {
    if (options.dump) fmt::print("{}", isa::printListing(kernel->program()));
  }
  std::string problems =
      options.check_passes ? checkPasses(source, options, inputs, for_people) : "";

  const driver::Run run = executable.run(
      inputs, options.timing_only ? driver::Mode::kTimingOnly : driver::Mode::kValues,
      options.launch);
  if (!options.output.empty()) saveOutputs(run, options.output);
  publish(run, warnings, options, for_people);
  writeViews(run, inputs, shapes, options);
  if (!options.expect.empty() &&
      !describeDifferences(run.outputs, golden, options.tolerance).empty()) {
    const driver::Run traced =
        executable.run(inputs, driver::Mode::kValuesAndOrigins, options.launch);
    problems += fmt::format("the outputs do not match {}\n{}", options.expect,
                            describeDifferences(traced.outputs, golden, options.tolerance));
  } else if (!options.expect.empty()) {
    fmt::print(for_people, "The outputs match {}.\n", options.expect);
  }
  if (std::fflush(stdout) != 0) badInput("cannot write to standard output");
  if (problems.empty()) return kSuccess;
  complain(problems);
  return kKernelIsWrong;
}

}  // namespace
}  // namespace tpusim::cli

int main(int argc,
         char** argv) {  // NOLINT(bugprone-exception-escape): only a failure to complain can.
  using namespace tpusim;
  std::signal(SIGXFSZ, SIG_IGN);  // So that a write past `ulimit -f` fails with a message.
  try {
    const std::optional<cli::Options> options = cli::parseOptions(argc, argv);
    if (!options) return cli::kSuccess;
    return options->kernel.empty() ? cli::printTables(*options) : cli::runKernel(*options);
  } catch (const Error& error) {
    cli::complain(error.what());
    return error.kind() == ErrorKind::kRefusal || error.kind() == ErrorKind::kFault
               ? cli::kKernelIsWrong
               : cli::kCannotRun;
  } catch (const std::bad_alloc&) {
    cli::complain("this machine is out of memory. --timing-only needs none for the arrays");
  } catch (const std::exception& error) {
    cli::complain(fmt::format("internal error: {}", error.what()));
  }
  return cli::kCannotRun;
}
