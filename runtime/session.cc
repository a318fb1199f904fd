#include "runtime/session.h"

#include "runtime/plan_run.h"

namespace tpusim::runtime {

std::vector<traces::Report> Result::reports() const {
  std::vector<traces::Report> all;
  all.reserve(order.size());
  for (const size_t launch : order) all.push_back(launches[launch].report());
  return all;
}

Session::Session(sim::LaunchOptions options) : options_(std::move(options)) {
  options_.poll = [is_interrupted = is_interrupted_, callers = std::move(options_.poll)] {
    if (*is_interrupted) fail(ErrorKind::kFault, "the launch was interrupted");
    if (callers) callers();
  };
}

Result Session::run(const Executable& executable, const std::vector<Array>& inputs, Mode mode) {
  Result result = runPlan(*this, executable, inputs, mode);
  requireIdle();
  return result;
}

Launch Session::launch(std::shared_ptr<const Kernel> kernel, std::span<const Part> parts,
                       const isa::Topology& topology, LaunchHints hints) {
  sim::LaunchOptions options = options_;
  options.side_by_side = hints.side_by_side;
  options.checks = options.checks && !hints.is_generated;
  std::unique_lock lock(mutex_);
  Launch launch(std::move(kernel), parts, topology, std::move(options), persistent_);
  const InspectorFactory inspect = hints.is_generated ? nullptr : inspect_;
  // An independent launch on idle chips neither reads nor leaves any state, so other threads need
  // not wait for it.
  if (launch.kernel().isIndependent() && persistent_.empty()) lock.unlock();
  sim::PersistentState after = launch.run(parts, inspect);
  if (lock.owns_lock()) persistent_ = std::move(after);
  return launch;
}

bool Session::allowsSeparateLaunches(const Kernel& kernel) {
  const std::scoped_lock lock(mutex_);
  return kernel.isIndependent() && persistent_.empty();
}

bool Session::isIdle() {
  const std::scoped_lock lock(mutex_);
  return persistent_.empty();
}

void Session::inspectWith(InspectorFactory inspect) {
  const std::scoped_lock lock(mutex_);
  inspect_ = std::move(inspect);
}

void Session::requireIdle() {
  const std::scoped_lock lock(mutex_);
  persistent_.requireEmpty();
}

}  // namespace tpusim::runtime
