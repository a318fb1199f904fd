#include "runtime/demand.h"

#include <algorithm>

namespace tpusim::runtime {

Demand::Demand(const plan::Plan& plan, const Kernels& kernels)
    : is_needed_(plan.arrays.size()), computes_(plan.arrays.size()) {
  visit(plan.main, kernels);
}

void Demand::need(plan::ArrayId array) {
  if (!is_needed_[array]) ++needed_count_;
  is_needed_[array] = true;
}

void Demand::needSources(std::span<const plan::ArrayId> sources,
                         std::span<const plan::ArrayId> targets) {
  for (size_t i = 0; i < targets.size(); ++i) {
    if (needs(targets[i])) need(sources[i]);
  }
}

/// Goes backwards, so that all the users of an array come before the step that makes it.
void Demand::visit(const plan::Block& block, const Kernels& kernels) {
  for (auto step = block.steps.rbegin(); step != block.steps.rend(); ++step) {
    if (const auto* launch = std::get_if<plan::Launch>(&step->work)) {
      visitLaunch(*step, *launch, kernels[launch->kernel]->program());
    } else if (const auto* loop = std::get_if<plan::Loop>(&step->work)) {
      visitLoop(*step, *loop, kernels);
    } else if (const auto* branch = std::get_if<plan::Branch>(&step->work)) {
      need(step->operands.front());
      for (const plan::Block& option : branch->cases) {
        needSources(option.results, step->results);
        visit(option, kernels);
        needSources(std::span(step->operands).subspan(1), option.parameters);
      }
    } else {
      computes_[step->results.front()] = needs(step->results.front());
      needSources(step->operands, step->results);
    }
  }
}

void Demand::visitLaunch(const plan::Step& step, const plan::Launch& launch,
                         const isa::Program& program) {
  // The handles of semaphores are control inputs, but a timing-only launch produces those too.
  const auto needsValues = [&](const isa::Buffer* output) {
    return needs(step.results[output->output]) && !output->outlivesLaunch();
  };
  if (std::ranges::any_of(program.outputs(), needsValues)) computes_[step.results.front()] = true;
  for (const isa::Buffer* input : program.inputs()) {
    if ((input->is_control_input && !launch.hasFixedTime()) || computes(step))
      need(step.operands[input->input]);
  }
}

/// What one iteration needs, the previous iteration must compute. So this repeats until no more
/// arrays become needed.
void Demand::visitLoop(const plan::Step& step, const plan::Loop& loop, const Kernels& kernels) {
  const auto needCarried = [&](std::span<const plan::ArrayId> users) {
    needSources(step.operands, users);
    needSources(loop.body.results, users);
  };
  if (!loop.trips) need(loop.condition.results.front());
  visit(loop.condition, kernels);
  needCarried(loop.condition.parameters);
  needCarried(step.results);
  size_t before = 0;
  do {
    before = needed_count_;
    visit(loop.body, kernels);
    needCarried(loop.body.parameters);
  } while (needed_count_ > before);
}

}  // namespace tpusim::runtime
