#include "tools/run_kernel/run.h"

#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <sstream>

#include "compiler/compile.h"
#include "isa/listing.h"
#include "runtime/profile.h"
#include "tools/run_kernel/check_passes.h"
#include "tools/run_kernel/debugger/debugger.h"
#include "tools/run_kernel/inputs.h"
#include "tools/run_kernel/views.h"
#include "traces/pipeline_render.h"
#include "traces/render.h"
#include "traces/views.h"

namespace tpusim::cli {
namespace {

constexpr double kUsualCycleTolerance = 0.02;

void saveOutputs(const runtime::Result& result, const std::string& path, bool with_cycles) {
  std::vector<std::pair<std::string, const runtime::Array*>> named;
  named.reserve(result.outputs.size() + 1);
  for (const runtime::Output& output : result.outputs)
    named.emplace_back(outputName(named.size()), &output.array);
  runtime::Array cycles{{isa::Format::kU32}, std::vector<std::byte>(sizeof(uint32_t))};
  if (with_cycles) {
    if (result.cycles > UINT32_MAX)
      fail(ErrorKind::kUnsupported, "a golden holds at most 2^32 - 1 cycles");
    cycles.setCode(0, result.cycles);
    named.emplace_back(kCyclesName, &cycles);
  }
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

  ExitStatus run() try {
    const runtime::Executable executable = compile();
    prepare(executable);
    if (options_.check_passes) problems_ = checkPasses(source_, options_, inputs_, for_people_);

    runtime::Result result = execute(executable);
    if (!options_.output.empty()) saveOutputs(result, options_.output, options_.output_cycles);
    has_reported_ = true;
    if (result.pipeline) {
      publishPipeline(result);
    } else if (result.profile) {
      publishProfile(result);
    } else {
      publishLaunches(result);
    }
    // Finding the line that stored each element takes a second run, so that is done only if the
    // outputs differ.
    if (!matchesGolden(result.outputs)) {
      describe(runtime::Session(options_.launch)
                   .run(executable, inputs_, runtime::Mode::kValuesAndOrigins)
                   .outputs);
    }
    checkCycles(result.cycles);
    if (problems_.empty()) return kSuccess;
    complain(problems_);
    return kKernelIsWrong;
  } catch (const Quit&) {
    return kSuccess;
  } catch (const Error& error) {
    // After a mistake in the command line, the JSON file is left alone, because it may hold an
    // earlier report.
    if (!options_.json.empty() && !has_reported_ && error.kind() != ErrorKind::kInput)
      emitJson(traces::toJson(error), options_.json);
    throw;
  }

 private:
  static std::vector<Shape> shapesOf(const std::vector<InputFile>& files) {
    std::vector<Shape> shapes;
    for (const InputFile& file : files)
      std::ranges::transform(file.arrays, std::back_inserter(shapes), &arrays::StoredArray::shape);
    return shapes;
  }

  runtime::Executable compile() const {
    if (source_.isMpmd() && (options_.check_passes || !options_.against.empty()))
      badInput("--check-passes and --against take a kernel, not a program over several meshes");
    if (source_.isMpmd() && (options_.debug || options_.debug_nans))
      badInput("--debug and --debug-nans take a kernel, not a program over several meshes");
    if (!options_.mpmd_explain) return source_.compileAndDump(nullptr);
    if (!source_.isMpmd()) badInput("--mpmd-explain takes a program over several meshes");
    return source_.compileAndDump(
        [&](const std::string& line) { fmt::print(for_people_, "{}\n", line); });
  }

  runtime::Result execute(const runtime::Executable& executable) const {
    std::istringstream script(options_.debug_commands.empty() ? ""
                                                              : readText(options_.debug_commands));
    const bool is_typed = options_.debug_commands.empty();
    Prompt prompt{is_typed ? std::cin : script, is_typed && isatty(STDIN_FILENO) == 1, for_people_};
    runtime::Session session(options_.launch);
    session.inspectWith([&](const runtime::Kernel& kernel) -> std::unique_ptr<sim::Inspector> {
      const sim::Inspection inspection{.stops_at_nans = options_.debug_nans};
      if (options_.debug_nans && !kernel.program().debug_info)
        badInput(
            "--debug-nans takes a module. A listing does not say which registers hold a line's "
            "value");
      if (options_.debug) return std::make_unique<Debugger>(kernel, inspection, prompt);
      if (!options_.debug_nans) return nullptr;
      return std::make_unique<sim::Inspector>(kernel.program(), kernel.chip(), inspection);
    });
    return session.run(executable, inputs_,
                       options_.timing_only ? runtime::Mode::kTimingOnly : runtime::Mode::kValues);
  }

  /// Checks the files before the run, so that a mistake in them costs no time.
  void prepare(const runtime::Executable& program) {
    if (!options_.xprof.empty() && (!program.plan().is_program || program.plan().schedule))
      badInput("--xprof takes a whole program on one mesh. For this, --trace writes a timeline");
    // A listing needs no inputs, so it comes even if those are then refused.
    for (const auto& kernel : program.kernels()) {
      if (options_.dump) fmt::print("{}", isa::printListing(kernel->program()));
    }
    inputs_ = options_.inputs.empty() ? randomInputs(program, options_.seed, options_.timing_only)
                                      : bindInputs(std::exchange(stored_, {}), program, warnings_);
    if (!options_.expect.empty()) golden_ = readGolden(options_.expect, program.outputTypes());
    if (program.plan().is_program) return;  // Its report shows the warnings.
    warnings_.insert(warnings_.begin(), program.plan().warnings.begin(),
                     program.plan().warnings.end());
    for (const Warning& warning : warnings_)
      complain(fmt::format("warning: {}: {}", warning.location, warning.message));
  }

  void publishPipeline(runtime::Result& run) const {
    traces::PipelineReport& report = *run.pipeline;
    std::ranges::copy(warnings_, std::back_inserter(report.warnings));
    fmt::print(for_people_, "{}", traces::toText(report));
    if (!options_.json.empty()) emitJson(traces::toJson(report, run.reports()), options_.json);
    if (!options_.html.empty()) writeFile(options_.html, traces::toHtml(report));
    if (!options_.trace.empty()) writeFile(options_.trace, traces::toTrace(report));
  }

  void publishProfile(runtime::Result& run) const {
    std::ranges::copy(warnings_, std::back_inserter(run.profile->warnings));
    if (options_.json != "-") fmt::print(for_people_, "{}", traces::toText(*run.profile));
    if (!options_.json.empty()) {
      runtime::priceOverheads(run);
      emitJson(traces::toJson(*run.profile), options_.json);
    }
    writeViews(run, inputs_, source_, options_);
  }

  void publishLaunches(runtime::Result& run) const {
    std::vector<traces::Report> reports;
    for (const runtime::Launch& launch : run.launches) {
      const char* gap = reports.empty() ? "" : "\n";
      if (options_.advice) launch.advice();
      reports.push_back(launch.fullReport());
      if (options_.json != "-")
        fmt::print(for_people_, "{}{}", gap, traces::toText(reports.back()));
    }
    // These warnings concern the whole run. They have already been printed to standard error.
    if (!reports.empty()) std::ranges::copy(warnings_, std::back_inserter(reports[0].warnings));
    if (!options_.json.empty()) emitJson(traces::toJson(reports), options_.json);
    writeViews(run, inputs_, source_, options_);
  }

  /// Whether the outputs match the golden file. True if none was given.
  bool matchesGolden(const std::vector<runtime::Output>& outputs) const {
    if (options_.expect.empty()) return true;
    if (!describeDifferences(outputs, golden_.outputs, options_.tolerance).empty()) return false;
    fmt::print(for_people_, "The outputs match {}.\n", options_.expect);
    return true;
  }

  void checkCycles(int64_t cycles) {
    if (!golden_.cycles) return;
    const double tolerance = options_.cycle_tolerance.value_or(kUsualCycleTolerance);
    if (std::abs(cycles - *golden_.cycles) <= tolerance * static_cast<double>(*golden_.cycles))
      return;
    problems_ +=
        fmt::format("the run takes {} cycles, and {} has {}. That is beyond --cycle-tolerance {}\n",
                    traces::withCommas(cycles), options_.expect,
                    traces::withCommas(*golden_.cycles), tolerance);
  }

  void describe(const std::vector<runtime::Output>& outputs) {
    problems_ += fmt::format("the outputs do not match {}\n{}", options_.expect,
                             describeDifferences(outputs, golden_.outputs, options_.tolerance));
    if (options_.inputs.empty() && !inputs_.empty())
      problems_ += fmt::format("The inputs were random, from --seed {}. --input gives others.\n",
                               options_.seed);
  }

  const Options& options_;
  FILE* for_people_;
  std::vector<Warning> warnings_;
  std::vector<InputFile> stored_;
  Source source_;
  std::vector<runtime::Array> inputs_;
  Golden golden_;
  std::string problems_;
  bool has_reported_ = false;
};

}  // namespace

ExitStatus runKernel(const Options& options) {
  for (const std::string& plugin : options.plugins) compiler::loadPassPlugin(plugin);
  return Command(options).run();
}

}  // namespace tpusim::cli
