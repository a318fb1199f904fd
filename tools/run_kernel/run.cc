#include "tools/run_kernel/run.h"

#include <algorithm>

#include "isa/listing.h"
#include "tools/run_kernel/check_passes.h"
#include "tools/run_kernel/inputs.h"
#include "tools/run_kernel/views.h"
#include "traces/pipeline_render.h"
#include "traces/render.h"
#include "traces/views.h"

namespace tpusim::cli {
namespace {

void saveOutputs(const std::vector<driver::Output>& outputs, const std::string& path) {
  std::vector<std::pair<std::string, const driver::Array*>> named;
  named.reserve(outputs.size());
  for (const driver::Output& output : outputs)
    named.emplace_back(outputName(named.size()), &output.array);
  const bool is_one_array = path.ends_with(".npy");
  if (is_one_array && named.size() != 1)
    badInput("{} can hold one array, and the kernel has {} outputs; use .npz", path, named.size());
  writeFile(path, is_one_array ? arrays::toNpy(*named[0].second) : arrays::toNpz(named));
}

class Command {
 public:
  explicit Command(const Options& options)
      : options_(options),
        for_people_(options.dump || options.json == "-" ? stderr : stdout),
        stored_(readInputs(options.inputs)),
        source_(options, shapesOf(stored_)) {}

  ExitStatus run() {
    source_.isPipeline() ? runPipeline() : runLaunches();
    if (problems_.empty()) return kSuccess;
    complain(problems_);
    return kKernelIsWrong;
  }

 private:
  static std::vector<Shape> shapesOf(const std::vector<InputFile>& files) {
    std::vector<Shape> shapes;
    for (const InputFile& file : files)
      std::ranges::transform(file.arrays, std::back_inserter(shapes), &arrays::StoredArray::shape);
    return shapes;
  }

  void runLaunches() {
    if (options_.mpmd_explain) badInput("--mpmd-explain takes a program over several meshes");
    const driver::Executable executable = source_.compileAndDump();
    std::ranges::copy(executable.warnings(), std::back_inserter(warnings_));
    prepare(executable);
    for (const Warning& warning : warnings_)
      complain(fmt::format("warning: {}: {}", warning.location, warning.message));
    if (options_.check_passes) problems_ = checkPasses(source_, options_, inputs_, for_people_);

    const auto mode = options_.timing_only ? driver::Mode::kTimingOnly : driver::Mode::kValues;
    const driver::Run run = executable.run(inputs_, mode, options_.launch);
    if (!options_.output.empty()) saveOutputs(run.outputs, options_.output);
    publish(run);
    writeViews(run, inputs_, source_, options_);
    // Only a difference is worth a second run, which finds the line that stored each element.
    if (!matchesGolden(run.outputs))
      describe(executable.run(inputs_, driver::Mode::kValuesAndOrigins, options_.launch).outputs);
  }

  void runPipeline() {
    if (options_.check_passes || !options_.against.empty())
      badInput("--check-passes and --against take a kernel, not a program over several meshes");
    std::function<void(const std::string&)> explain;
    if (options_.mpmd_explain)
      explain = [&](const std::string& line) { fmt::print(for_people_, "{}\n", line); };
    const pipeline::Pipeline program = source_.compilePipeline(explain);
    prepare(program);

    pipeline::Run run = program.run(inputs_, options_.timing_only, options_.launch);
    std::ranges::copy(warnings_, std::back_inserter(run.report.warnings));
    if (!options_.output.empty()) saveOutputs(run.outputs, options_.output);
    fmt::print(for_people_, "{}", traces::toText(run.report));
    if (!options_.json.empty()) emitJson(traces::toJson(run.report, run.launches), options_.json);
    if (!options_.html.empty()) writeFile(options_.html, traces::toHtml(run.report));
    if (!options_.trace.empty()) writeFile(options_.trace, traces::toTrace(run.report));
    if (!matchesGolden(run.outputs)) describe(run.outputs);
  }

  /// Finds fault with the files before the run has taken its time.
  template <typename Program>
  void prepare(const Program& program) {
    inputs_ = options_.inputs.empty() ? randomInputs(program, options_.seed, options_.timing_only)
                                      : bindInputs(std::exchange(stored_, {}), program, warnings_);
    if (!options_.expect.empty()) golden_ = readGolden(options_.expect, program.outputTypes());
    if (!options_.dump) return;
    for (const auto& kernel : program.kernels())
      fmt::print("{}", isa::printListing(kernel->program()));
  }

  void publish(const driver::Run& run) {
    std::vector<traces::Report> reports;
    for (const driver::Launch& launch : run.launches) {
      const char* gap = reports.empty() ? "" : "\n";
      reports.push_back(launch.fullReport());
      if (options_.json != "-")
        fmt::print(for_people_, "{}{}", gap, traces::toText(reports.back()));
    }
    // These are about the run as a whole, and people have already had them on standard error.
    if (!reports.empty()) std::ranges::copy(warnings_, std::back_inserter(reports[0].warnings));
    if (!options_.json.empty()) emitJson(traces::toJson(reports), options_.json);
  }

  /// True too if there is none.
  bool matchesGolden(const std::vector<driver::Output>& outputs) const {
    if (options_.expect.empty()) return true;
    if (!describeDifferences(outputs, golden_, options_.tolerance).empty()) return false;
    fmt::print(for_people_, "The outputs match {}.\n", options_.expect);
    return true;
  }

  void describe(const std::vector<driver::Output>& outputs) {
    problems_ += fmt::format("the outputs do not match {}\n{}", options_.expect,
                             describeDifferences(outputs, golden_, options_.tolerance));
    if (options_.inputs.empty() && !inputs_.empty())
      problems_ += fmt::format("The inputs were random, from --seed {}. --input gives others.\n",
                               options_.seed);
  }

  const Options& options_;
  FILE* for_people_;
  std::vector<Warning> warnings_;
  std::vector<InputFile> stored_;
  Source source_;
  std::vector<driver::Array> inputs_;
  std::vector<driver::Array> golden_;
  std::string problems_;
};

}  // namespace

ExitStatus runKernel(const Options& options) {
  for (const std::string& plugin : options.plugins) compiler::loadPassPlugin(plugin);
  return Command(options).run();
}

}  // namespace tpusim::cli
