#include "runtime/launch.h"

#include <fmt/ranges.h>

#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>

#include <algorithm>
#include <regex>

#include "runtime/advice.h"
#include "runtime/array.h"
#include "traces/report_builder.h"

namespace tpusim::runtime {

Launch::Launch(std::shared_ptr<const Kernel> kernel, std::span<const Part> parts,
               isa::Topology topology, sim::LaunchOptions options, sim::PersistentState before)
    : kernel_(std::move(kernel)),
      topology_(std::move(topology)),
      options_(std::move(options)),
      before_(std::move(before)) {
  for (const Part& part : parts) keep(part);
}

sim::PersistentState Launch::run(std::span<const Part> parts, const InspectorFactory& inspect) {
  const auto search = kernel_->baseline() ? std::optional(takeFasterLayouts()) : std::nullopt;
  const bool one_will_do = parts.front().arrays.outputs.empty() && devicesAreAlike();
  traces::ReportBuilder builder(kernel_->program(), kernel_->chip(), topology_);
  const std::unique_ptr<sim::Inspector> inspector = inspect ? inspect(*kernel_) : nullptr;
  Outcome outcome =
      simulate(kernel_->program(), one_will_do ? parts.first(1) : parts, &builder, inspector.get());
  if (inspector) hits_ = inspector->takeHits();
  handles_ = std::move(outcome.handles);
  report_ = builder.finish();
  report_.layout_search = search;
  if (one_will_do && parts.size() > 1) {
    std::vector<traces::Report> reports(parts.size(), report_);
    for (size_t i = 0; i < parts.size(); ++i)
      reports[i].slowest_chip = reports[i].chips.front().chip = parts[i].device.chip;
    report_ = traces::joined(reports);
  }
  return std::move(outcome.after);
}

Launch::Outcome Launch::simulate(const isa::Program& program, std::span<const Part> parts,
                                 sim::Listener* listener, sim::Inspector* inspector) const {
  Outcome outcome{.after = before_};
  sim::Launch launch{.program = &program,
                     .arrays = [&](size_t part) { return parts[part].arrays; },
                     .handles = &outcome.handles,
                     .inspector = inspector};
  if (&program == &kernel_->program()) launch.block_cache = &kernel_->blockCache();
  for (const Part& part : parts) launch.devices.push_back(part.device);
  const sim::Task task{.work = std::move(launch), .listener = listener};
  outcome.cycles =
      sim::run({&task, 1}, kernel_->chip(), topology_, options_, &outcome.after).front().end;
  return outcome;
}

Launch Launch::joined(std::span<const Launch> launches) {
  Launch whole = launches.front();
  whole.advice_ = std::make_shared<LazyAdvice>();
  std::vector<traces::Report> reports{whole.report_};
  for (const Launch& launch : launches.subspan(1)) {
    whole.kept_.insert(whole.kept_.end(), launch.kept_.begin(), launch.kept_.end());
    whole.hits_.insert(whole.hits_.end(), launch.hits_.begin(), launch.hits_.end());
    reports.push_back(launch.report_);
  }
  whole.report_ = traces::joined(reports);
  return whole;
}

std::string namedScopesIn(std::string_view path) {
  // These are the parts of a path that JAX adds itself, for calls, control flow and the kernel's
  // primitive.
  static const std::regex kJaxsOwn(
      R"(|p?jit\(.*\)|while|body|cond|branch_\d+_fun|closed_call|shard_map|checkpoint|rematted_computation|pallas_call|mpmd_map|core_map)");
  std::vector<std::string> scopes;
  boost::split(scopes, path, boost::is_any_of("/"));
  std::erase_if(scopes, [](const std::string& part) { return std::regex_match(part, kJaxsOwn); });
  return fmt::to_string(fmt::join(scopes, "/"));
}

void Launch::setCaller(std::string_view path, std::string call_site) {
  report_.scope = namedScopesIn(path);
  report_.call_site = std::move(call_site);
}

void Launch::keep(const Part& part) {
  SavedPart& kept = kept_.emplace_back(SavedPart{part.device});
  for (const isa::Buffer* input : kernel_->program().inputs()) {
    const std::byte* data = part.arrays.inputs.at(input->input);
    const size_t bytes = hostBytesOf(input->type);
    if (!data && bytes > 0 && (input->is_control_input || !part.arrays.outputs.empty()))
      badInput("kernel '{}' needs the values of {}", kernel_->program().name, input->name);
    kept.inputs.emplace_back(data, input->is_control_input ? data + bytes : data);
  }
}

traces::LayoutSearch Launch::takeFasterLayouts() {
  const auto timed = [&](const Kernel& kernel) {
    traces::ReportBuilder builder(kernel.program(), kernel.chip(), topology_);
    simulate(kernel.program(), partsToTime(), &builder);
    return builder.finish();
  };
  traces::LayoutSearch search = traces::savingOver(timed(*kernel_->baseline()), timed(*kernel_));
  if (search.saved_cycles > 0) return search;
  kernel_ = kernel_->baseline();
  return {};
}

bool Launch::devicesAreAlike() const {
  if (kept_.size() == 1) return true;
  return kernel_->isIndependent() && before_.empty() &&
         !kernel_->program().contains(isa::Opcode::kSDevice) &&
         std::ranges::count(kept_, kept_.front().inputs, &SavedPart::inputs) == std::ssize(kept_);
}

std::vector<Part> Launch::keptParts(size_t count) const {
  std::vector<Part> parts;
  for (const SavedPart& kept : std::span(kept_).first(count)) {
    Part& part = parts.emplace_back(Part{kept.device});
    for (const std::vector<std::byte>& input : kept.inputs)
      part.arrays.inputs.push_back(input.empty() ? nullptr : input.data());
  }
  return parts;
}

void Launch::replay(sim::Listener& listener) const {
  simulate(kernel_->program(), keptParts(kept_.size()), &listener);
}

void Launch::compute(std::span<const Part> parts) const {
  simulate(kernel_->program(), parts, nullptr);
}

int64_t Launch::cyclesOf(isa::Cause cause) const {
  if (report_.overhead[cause].instructions == 0) return 0;
  const int64_t without = simulate(kernel_->programWithout(cause), partsToTime(), nullptr).cycles;
  return std::max<int64_t>(report_.cycles - without, 0);
}

std::optional<int64_t> Launch::cyclesOf(isa::Program lowered) const {
  const auto needsNoOtherValues = [](const isa::Buffer* theirs, const isa::Buffer* own) {
    return !theirs->is_control_input || (own->is_control_input && theirs->type == own->type);
  };
  try {
    const Kernel other(std::move(lowered), kernel_->chip());
    if (!std::ranges::equal(other.program().inputs(), kernel_->program().inputs(),
                            needsNoOtherValues))
      return std::nullopt;
    return simulate(other.program(), partsToTime(), nullptr).cycles;
  } catch (const Error&) {
    if (options_.poll) options_.poll();  // An interrupt is no fault of the kernel's.
    return std::nullopt;
  }
}

const std::vector<traces::Advice>& Launch::advice() const {
  const std::scoped_lock lock(advice_->mutex);
  if (!advice_->items) advice_->items = adviceFor(*this);
  return *advice_->items;
}

traces::Report Launch::fullReport() const {
  traces::Report full = report_;
  std::unique_lock lock(advice_->mutex);
  const bool is_at_hand = advice_->items || isQuickToAdvise(*kernel_);
  lock.unlock();
  if (is_at_hand) full.advice = advice();
  for (const isa::Cause cause : traces::kOverheads) full.overhead[cause].cycles = cyclesOf(cause);
  return full;
}

}  // namespace tpusim::runtime
