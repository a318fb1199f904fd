#include "tools/pipeline/pipeline.h"

#include <algorithm>
#include <deque>

#include "tools/pipeline/hbm.h"
#include "tools/pipeline/summary.h"
#include "tools/pipeline/tasks.h"
#include "traces/report_builder.h"

namespace tpusim::pipeline {
namespace {

std::vector<isa::ArrayType> typesOf(const std::vector<tile::Plan::Boundary>& boundaries) {
  std::vector<isa::ArrayType> types;
  types.reserve(boundaries.size());
  for (const tile::Plan::Boundary& boundary : boundaries) types.push_back(boundary.whole.type);
  return types;
}

/// By step, from its first task's start to its last one's end.
std::vector<sim::Span> spansOfSteps(const Tasks& tasks, const std::vector<sim::Span>& spans) {
  std::vector<sim::Span> steps;
  for (size_t step = 0; step + 1 < tasks.firsts.size(); ++step) {
    const std::span own(spans.begin() + tasks.firsts[step], spans.begin() + tasks.firsts[step + 1]);
    steps.push_back({std::ranges::min(own, {}, &sim::Span::start).start,
                     std::ranges::max(own, {}, &sim::Span::end).end});
  }
  return steps;
}

}  // namespace

Pipeline::Pipeline(std::string_view contents, const std::string& name, const mpmd::Config& config,
                   const Options& options)
    : schedule_(config.schedule) {
  const std::string& device = options.compile.device;
  const isa::Generation chip = isa::loadGeneration(device.empty() ? isa::kDefaultDevice : device);
  const tile::Graph graph = mpmd::importProgram(
      contents, name, config,
      {options.explain, options.compile.after_pass, options.compile.provenance});
  placement_ = place(graph.meshes, config, options.topology, chip);
  plan_ = tile::makePlan(graph, chip, options.compile);
  checkHbm(plan_);
  for (isa::Program& program : std::exchange(plan_.kernels, {}))
    kernels_.push_back(std::make_shared<driver::Kernel>(std::move(program), chip));
  findSteering();
}

/// A step whose result steers a later one has to compute all its results, from all its operands.
void Pipeline::findSteering() {
  steering_.resize(plan_.arrays.size());
  for (auto step = plan_.steps.rbegin(); step != plan_.steps.rend(); ++step) {
    if (std::ranges::any_of(step->results, [&](size_t array) { return steering_[array]; })) {
      for (const size_t array : step->results) steering_[array] = true;
      for (const size_t array : step->operands) steering_[array] = true;
    }
    if (!step->kernel) continue;
    for (const isa::Buffer* input : kernels_[*step->kernel]->program().inputs()) {
      if (input->steers) steering_[step->operands[input->input]] = true;
    }
  }
}

std::vector<isa::ArrayType> Pipeline::inputTypes() const { return typesOf(plan_.inputs); }
std::vector<isa::ArrayType> Pipeline::outputTypes() const { return typesOf(plan_.outputs); }

Run Pipeline::run(const std::vector<driver::Array>& inputs, bool is_timing_only,
                  const sim::LaunchOptions& options) const {
  if (!is_timing_only) driver::requireRoomFor(outputTypes());
  Store store(plan_, is_timing_only ? steering_ : std::vector(plan_.arrays.size(), true), inputs);
  std::vector<const isa::Program*> programs;
  programs.reserve(kernels_.size());
  for (const auto& kernel : kernels_) programs.push_back(&kernel->program());
  Tasks tasks = tasksOf(plan_, programs, placement_, store);
  std::deque<traces::ReportBuilder> listeners;
  for (sim::Task& task : tasks.all) {
    if (const auto* launch = std::get_if<sim::Launch>(&task.work))
      task.listener = &listeners.emplace_back(*launch->program, plan_.chip, placement_.topology);
  }
  const std::vector<sim::Span> spans =
      tasks.all.empty() ? std::vector<sim::Span>()
                        : sim::run(tasks.all, plan_.chip, placement_.topology, options);

  Run run{summarize(plan_, placement_, spansOfSteps(tasks, spans))};
  run.report.schedule = schedule_;
  for (traces::ReportBuilder& listener : listeners) {
    for (const Warning& warning : run.launches.emplace_back(listener.finish()).warnings) {
      if (std::ranges::count(run.report.warnings, warning) == 0)
        run.report.warnings.push_back(warning);
    }
  }
  for (size_t number = 0; number < plan_.outputs.size() && !is_timing_only; ++number)
    run.outputs.push_back({store.output(number)});
  return run;
}

}  // namespace tpusim::pipeline
