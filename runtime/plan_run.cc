#include "runtime/plan_run.h"

#include <algorithm>
#include <cstring>

#include "runtime/hbm.h"
#include "runtime/pipeline_times.h"
#include "runtime/profile.h"
#include "runtime/summary.h"

namespace tpusim::runtime {
namespace {

using plan::Step;

class PlanRun {
 public:
  PlanRun(Session& session, const Executable& executable, Mode mode)
      : session_(session),
        executable_(executable),
        plan_(executable.plan()),
        topology_(executable.placement().topology),
        mode_(mode),
        demand_(mode == Mode::kTimingOnly ? executable.timingDemand() : Demand(plan_)),
        hbm_(plan_, demand_, mode == Mode::kValuesAndOrigins),
        clock_(plan_),
        warnings_(plan_.warnings) {}

  Result run(const std::vector<Array>& inputs) && {
    if (mode_ != Mode::kTimingOnly) requireRoomFor(executable_.outputTypes());
    hbm_.enter(plan_.main, hbm_.scatter(inputs));
    std::vector<sim::Span> spans;
    for (int fragment = plan::kNoFragment; const Step& step : plan_.main.steps) {
      if (std::exchange(fragment, step.fragment) != step.fragment) clock_.drain();
      spans.push_back(runStep(step));
    }
    clock_.drain();
    result_.cycles = clock_.now();
    if (mode_ != Mode::kTimingOnly) result_.outputs = hbm_.gather(hbm_.leave(plan_.main));
    for (const StepClock::Call& call : clock_.calls()) result_.order.push_back(call.launch);

    if (plan_.schedule) {
      spans = timesInPipeline(plan_, executable_.placement(), spans, session_.options());
      result_.cycles = spans.empty() ? 0 : std::ranges::max(spans, {}, &sim::Span::end).end;
      result_.pipeline = summarize(plan_, executable_.placement(), spans);
      result_.pipeline->warnings = warnings_;
    } else if (plan_.is_program) {
      result_.profile = profileOf(executable_, clock_, result_.launches);
      result_.profile->warnings = warnings_;
    }
    return std::move(result_);
  }

 private:
  sim::Span runStep(const Step& step) {
    if (const auto* launch = std::get_if<plan::Launch>(&step.work)) {
      const size_t number =
          launch->hasFixedTime() ? runFixed(step, *launch) : runWithControlInputs(step, *launch);
      const StepClock::Call& call = clock_.add(step, number, result_.launches[number].report());
      return {call.start, call.end};
    }
    clock_.drain();
    const int64_t start = clock_.now();
    if (const auto* loop = std::get_if<plan::Loop>(&step.work)) {
      runLoop(step, *loop);
    } else if (const auto* branch = std::get_if<plan::Branch>(&step.work)) {
      runBranch(step, *branch);
    } else {
      hbm_.exchange(step);
    }
    return {start, clock_.now()};
  }

  //===-- Launches ---------------------------------------------------------===//

  std::vector<Part> partsOf(const Step& step) {
    std::vector<Part> parts;
    for (int device = 0; const int chip : executable_.placement().chips[step.mesh]) {
      parts.push_back({{.chip = chip, .id = device}, hbm_.arraysOf(step, device)});
      ++device;
    }
    return parts;
  }

  size_t record(const Step& step, Launch launch) {
    launch.setCaller(step.scope, step.site.file.empty() ? "" : step.site.location());
    noteWarnings(step, launch);
    result_.launches.push_back(std::move(launch));
    return result_.launches.size() - 1;
  }

  void noteWarnings(const Step& step, const Launch& launch) {
    for (Warning warning : launch.report().warnings) {
      if (std::get<plan::Launch>(step.work).kind != plan::WorkKind::kKernel) {
        // XLA's collectives can reach any chip. We assume that relaying the data costs them no
        // time.
        if (warning.code == "no-such-route") continue;
        warning.location = step.site.location();
      }
      if (std::ranges::count(warnings_, warning) == 0) warnings_.push_back(warning);
    }
  }

  /// This and the next function return an index into the run's launches.
  size_t runFixed(const Step& step, const plan::Launch& work) {
    const std::shared_ptr<const Kernel>& kernel = executable_.kernels()[work.kernel];
    if (demand_.computes(step))
      noteWarnings(step, session_.launch(kernel, partsOf(step), topology_, {.is_generated = true}));
    hbm_.finishLaunch(step, kernel->program(), {});
    const auto [known, is_new] = simulated_.try_emplace({work.kernel, 0, ""});
    if (is_new) known->second = record(step, executable_.timingOf(work.kernel));
    return known->second;
  }

  size_t runWithControlInputs(const Step& step, const plan::Launch& work) {
    const std::shared_ptr<const Kernel>& kernel = executable_.kernels()[work.kernel];
    std::vector<Part> parts = partsOf(step);
    const bool is_folded = !work.cell.empty() && !demand_.computes(step);
    const isa::Topology topology = is_folded ? topology_.foldedTo(work.cell) : topology_;
    if (is_folded) {
      std::erase_if(parts, [&](const Part& part) {
        return topology.standInFor(part.device.chip) != part.device.chip;
      });
      for (Part& part : parts) part.device.id = topology.positionInCell(part.device.chip);
    }
    // A launch can be reused only if the chips are idle, because copies left in flight could change
    // its time.
    const bool stands_alone = plan_.is_program && session_.isIdle();
    const Key key{work.kernel, step.mesh, stands_alone ? controlInputsOf(*kernel, parts) : ""};
    const auto known = stands_alone ? simulated_.find(key) : simulated_.end();
    if (known != simulated_.end() && !demand_.computes(step)) {
      hbm_.finishLaunch(step, kernel->program(), {});
      return known->second;
    }
    Launch launch = session_.launch(kernel, parts, topology,
                                    {.is_generated = work.kind != plan::WorkKind::kKernel});
    hbm_.finishLaunch(step, launch.kernel().program(), launch.handles());
    if (known != simulated_.end()) {
      noteWarnings(step, launch);
      return known->second;
    }
    const bool can_repeat = stands_alone && session_.isIdle() && launch.handles().empty();
    const size_t number = record(step, std::move(launch));
    if (can_repeat) simulated_[key] = number;
    return number;
  }

  static std::string controlInputsOf(const Kernel& kernel, std::span<const Part> parts) {
    std::string bytes;
    for (const isa::Buffer* input : kernel.program().inputs()) {
      for (const Part& part : input->is_control_input ? parts : parts.first(0))
        bytes.append(reinterpret_cast<const char*>(part.arrays.inputs[input->input]),
                     hostBytesOf(input->type));
    }
    return bytes;
  }

  //===-- Loops and branches -----------------------------------------------===//

  Hbm::Values call(const plan::Block& block, Hbm::Values arguments) {
    hbm_.enter(block, std::move(arguments));
    for (const Step& step : block.steps) runStep(step);
    clock_.drain();
    return hbm_.leave(block);
  }

  /// Whether no iteration needs values from the previous one, so that all of them take the same
  /// time.
  bool tripsAreAlike(const plan::Block& body) const {
    for (size_t i = 0; i < body.parameters.size(); ++i) {
      if (body.results[i] != body.parameters[i] && demand_.needs(body.results[i])) return false;
    }
    return session_.isIdle();
  }

  void runLoop(const Step& step, const plan::Loop& loop) {
    Hbm::Values carried = hbm_.take(step.operands);
    const int64_t start = clock_.now();
    const size_t first_call = clock_.calls().size();
    for (int64_t trip = 0; loop.trips ? trip < *loop.trips
                                      : decisionOf(step, loop.condition.results.front(),
                                                   *call(loop.condition, carried).front()) != 0;
         ++trip) {
      const bool was_idle = session_.isIdle();
      carried = call(loop.body, std::move(carried));
      session_.options().poll();
      if (loop.trips && trip == 0 && was_idle && tripsAreAlike(loop.body)) {
        clock_.repeat(first_call, start, *loop.trips);
        break;
      }
      // Each iteration counts as at least one cycle, so that an endless loop without launches also
      // reaches the limit.
      if (loop.trips || clock_.now() - start + trip <= session_.options().max_cycles) continue;
      throw Error({.kind = ErrorKind::kFault,
                   .message = fmt::format(
                       "a loop around kernels passed the limit of {} cycles: does it never end?",
                       session_.options().max_cycles),
                   .location = step.site.location()});
    }
    hbm_.put(step.results, std::move(carried));
  }

  void runBranch(const Step& step, const plan::Branch& branch) {
    Hbm::Values operands = hbm_.take(step.operands);
    const size_t index = std::min<size_t>(
        decisionOf(step, step.operands.front(), *operands.front()), branch.cases.size() - 1);
    operands.erase(operands.begin());
    hbm_.put(step.results, call(branch.cases[index], std::move(operands)));
  }

  /// The first element of an array, which has to be the same on every device.
  uint32_t decisionOf(const Step& step, plan::ArrayId id, const Hbm::Contents& array) const {
    const size_t bytes = isa::hostBytesOf(plan_.arrays[id].type.format);
    uint32_t word = 0;
    std::memcpy(&word, array.shards.front().data, bytes);
    for (const Hbm::Shard& shard : array.shards) {
      if (std::memcmp(shard.data, &word, bytes) == 0) continue;
      throw Error(
          {.kind = ErrorKind::kUnsupported,
           .message =
               "tpusim does not support a loop or a branch that differs between devices yet.",
           .remedy = "Run the function from Python, with tpusim.device.",
           .location = step.site.location()});
    }
    return word;
  }

  /// Identifies a launch by its kernel, its mesh, and the bytes of its control inputs.
  using Key = std::tuple<size_t, int, std::string>;

  Session& session_;
  const Executable& executable_;
  const plan::Plan& plan_;
  const isa::Topology& topology_;
  const Mode mode_;
  const Demand demand_;
  Hbm hbm_;
  StepClock clock_;
  std::map<Key, size_t> simulated_;
  std::vector<Warning> warnings_;
  Result result_;
};

}  // namespace

Result runPlan(Session& session, const Executable& executable, const std::vector<Array>& inputs,
               Mode mode) {
  return PlanRun(session, executable, mode).run(inputs);
}

}  // namespace tpusim::runtime
