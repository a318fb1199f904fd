#include "runtime/kernel.h"

#include <algorithm>

#include "compiler/compile.h"
#include "compiler/schedule/schedule.h"

namespace tpusim::runtime {
namespace {

isa::Program scheduled(const isa::Program& lowered, const isa::Generation& chip) try {
  isa::Program program = compiler::schedule(lowered, chip);
  try {
    isa::verify(program, chip);
  } catch (const Error& error) {
    throw error.asOurGap("tpusim scheduled this kernel in a way that it cannot run");
  }
  return program;
} catch (const std::bad_alloc&) {
  compiler::outOfMemoryCompiling(lowered.name);
}

}  // namespace

Kernel::Kernel(isa::Program lowered, isa::Generation chip)
    : chip_(std::move(chip)),
      lowered_(std::move(lowered)),
      program_(scheduled(lowered_, chip_)),
      is_independent_(!program_.communicates() &&
                      std::ranges::none_of(program_.buffers, &isa::Buffer::outlivesLaunch)) {}

Kernel::Kernel(plan::Plan& plan, size_t number)
    : Kernel(std::move(plan.kernels.at(number)), plan.chip) {
  if (number < plan.variants.size()) variants_ = plan.variants[number];
  if (const auto usual = plan.baselines.find(number); usual != plan.baselines.end()) {
    const auto baseline = std::make_shared<Kernel>(std::move(usual->second), plan.chip);
    baseline->variants_ = variants_;
    baseline_ = baseline;
  }
}

const isa::Program& Kernel::programWithout(isa::Cause cause) const {
  const std::scoped_lock lock(mutex_);
  if (!without_.contains(cause)) {
    isa::Program free_cause = lowered_;
    free_cause.free_cause = cause;
    without_[cause] = compiler::schedule(std::move(free_cause), chip_);
  }
  return without_[cause];
}

}  // namespace tpusim::runtime
