#include "runtime/executable.h"

#include "runtime/parallel.h"

namespace tpusim::runtime {
namespace {

void collectLaunches(plan::Block& block, std::vector<plan::Launch*>& launches) {
  for (plan::Step& step : block.steps) {
    if (auto* launch = std::get_if<plan::Launch>(&step.work)) {
      launches.push_back(launch);
    } else if (auto* loop = std::get_if<plan::Loop>(&step.work)) {
      collectLaunches(loop->condition, launches);
      collectLaunches(loop->body, launches);
    } else if (auto* branch = std::get_if<plan::Branch>(&step.work)) {
      for (plan::Block& option : branch->cases) collectLaunches(option, launches);
    }
  }
}

/// Times a kernel of fixed time. Its control inputs are given as zeros, since any other values
/// would take equally long.
std::shared_ptr<const Launch> timed(const std::shared_ptr<const Kernel>& kernel,
                                    std::function<void()> poll) {
  size_t bytes = 0;
  for (const isa::Buffer* input : kernel->program().inputs())
    bytes = std::max(bytes, input->is_control_input ? hostBytesOf(input->type) : 0);
  const std::vector<std::byte> zeros(bytes);
  Part part;
  for (const isa::Buffer* input : kernel->program().inputs())
    part.arrays.inputs.push_back(input->is_control_input ? zeros.data() : nullptr);
  const auto launch = std::make_shared<Launch>(
      kernel, std::span(&part, 1), isa::Topology(),
      sim::LaunchOptions{.max_cycles = INT64_MAX / 2, .checks = false, .poll = std::move(poll)},
      sim::PersistentState());
  launch->run({&part, 1}, nullptr);
  return launch;
}

std::vector<isa::ArrayType> wholeTypes(const plan::Plan& plan,
                                       std::span<const plan::ArrayId> arrays,
                                       std::span<const plan::Port> ports) {
  std::vector<isa::ArrayType> types;
  types.reserve(ports.size());
  for (size_t i = 0; i < ports.size(); ++i)
    types.push_back({plan.arrays[arrays[i]].type.format, ports[i].shape});
  return types;
}

}  // namespace

Executable::Executable(plan::Plan plan, const std::string& topology)
    : placement_(placeInOrder(plan.meshes.front(), topology, plan.chip)), plan_(std::move(plan)) {
  prepare(nullptr);
}

Executable::Executable(plan::Plan plan, Placement placement, const compiler::Progress& progress)
    : placement_(std::move(placement)), plan_(std::move(plan)) {
  prepare(progress);
}

void Executable::prepare(const compiler::Progress& progress) {
  if (!plan_.fragments.empty() && !plan_.schedule)
    badInput("this is a stage of an MPMD program. Start from the program, with its config");
  if (plan_.is_program && !plan_.schedule) hbm_ = planHbm(plan_);
  std::vector<plan::Launch*> launches;
  collectLaunches(plan_.main, launches);
  std::vector<bool> has_fixed_time(plan_.kernels.size());
  for (const plan::Launch* launch : launches) {
    has_fixed_time[launch->kernel] = launch->hasFixedTime();
    for (const size_t other : launch->alternatives) has_fixed_time[other] = true;
  }

  Kernels kernels(plan_.kernels.size());
  std::vector<std::shared_ptr<const Launch>> timings(kernels.size());
  inParallel(
      kernels.size(),
      [&](size_t number, const std::function<void()>& poll) {
        kernels[number] = std::make_shared<Kernel>(plan_, number);
        if (has_fixed_time[number]) timings[number] = timed(kernels[number], poll);
      },
      [&](size_t done) {
        if (progress) progress("timing kernels", done, kernels.size());
      });
  plan_.kernels.clear();
  plan_.baselines.clear();

  std::map<size_t, size_t> kept;
  for (plan::Launch* launch : launches) {
    size_t best = launch->kernel;
    for (const size_t other : std::exchange(launch->alternatives, {})) {
      if (timings[other]->report().cycles < timings[best]->report().cycles) best = other;
    }
    const auto [entry, is_new] = kept.try_emplace(best, kernels_.size());
    launch->kernel = entry->second;
    if (!is_new) continue;
    kernels_.push_back(kernels[best]);
    timings_.push_back(timings[best]);
  }
  timing_demand_.emplace(plan_, kernels_);
}

std::vector<isa::ArrayType> Executable::inputTypes() const {
  return wholeTypes(plan_, plan_.main.parameters, plan_.inputs);
}

std::vector<isa::ArrayType> Executable::outputTypes() const {
  return wholeTypes(plan_, plan_.main.results, plan_.outputs);
}

}  // namespace tpusim::runtime
