#include "tools/driver/kernel.h"

#include <algorithm>

#include "compiler/schedule/schedule.h"
#include "isa/limits.h"
#include "traces/report_builder.h"

namespace tpusim::driver {
namespace {

isa::Program scheduled(const isa::Program& lowered, const isa::Generation& chip) try {
  return compiler::schedule(lowered, chip);
} catch (const std::bad_alloc&) {
  compiler::outOfMemoryCompiling(lowered.name);
}

/// A run of one launch. Returns its cycles.
int64_t simulate(const isa::Program& program, std::span<const Part> parts,
                 const isa::Generation& chip, const isa::Topology& topology,
                 const sim::LaunchOptions& options, sim::Listener& listener,
                 sim::Backlog* backlog) {
  sim::Launch launch{.program = &program,
                     .arrays = [&](size_t part) { return parts[part].arrays; }};
  for (const Part& part : parts) launch.devices.push_back(part.device);
  const sim::Task task{.work = std::move(launch), .listener = &listener};
  return sim::run({&task, 1}, chip, topology, options, backlog).front().end;
}

}  // namespace

isa::Topology topologyFor(const std::string& text, int devices, const isa::Generation& chip) {
  if (text.empty()) return isa::Topology::fitting(devices, chip);
  isa::Topology topology = isa::Topology::parse(text, chip);
  if (devices > topology.chips()) {
    badInput(
        "there are more devices than chips: the mesh needs {} chips, as device i is chip i, and "
        "the topology {} has {}",
        devices, text, topology.chips());
  }
  return topology;
}

size_t hostBytesOf(const isa::ArrayType& type) {
  return product(type.shape) * isa::hostBytesOf(type.format);
}

void requireRoomFor(std::span<const isa::ArrayType> arrays, int64_t copies) {
  double bytes = 0;
  for (const isa::ArrayType& type : arrays) bytes += static_cast<double>(hostBytesOf(type));
  limits::requireHostMemory(bytes * static_cast<double>(copies), "the arrays");
}

Kernel::Kernel(isa::Program lowered, isa::Generation chip)
    : chip_(std::move(chip)),
      lowered_(std::move(lowered)),
      program_(scheduled(lowered_, chip_)),
      is_independent_(!program_.communicates() &&
                      std::ranges::none_of(program_.buffers, &isa::Buffer::outlivesLaunch)) {
  isa::verify(program_, chip_);
}

Kernel::Kernel(compiler::CompiledModule& module, size_t number)
    : Kernel(std::move(module.kernels.at(number)), module.chip) {
  if (!module.baselines.empty())
    baseline_ = std::make_shared<Kernel>(std::move(module.baselines[number]), module.chip);
}

const isa::Program& Kernel::programWithout(isa::Cause cause) const {
  const std::scoped_lock lock(mutex_);
  if (!without_.contains(cause)) {
    isa::Program waived = lowered_;
    waived.waived = cause;
    without_[cause] = compiler::schedule(std::move(waived), chip_);
  }
  return without_[cause];
}

Launch::Launch(std::shared_ptr<const Kernel> kernel, std::span<const Part> parts,
               isa::Topology topology, sim::LaunchOptions options, sim::Backlog* backlog)
    : kernel_(std::move(kernel)),
      topology_(std::move(topology)),
      options_(std::move(options)),
      backlog_(backlog ? *backlog : sim::Backlog()) {
  for (const Part& part : parts) keep(part);
  const auto search = kernel_->baseline() ? std::optional(takeFasterLayouts()) : std::nullopt;
  const bool one_will_do = parts.front().arrays.outputs.empty() && devicesAreAlike();
  traces::ReportBuilder builder(kernel_->program(), kernel_->chip(), topology_);
  simulate(kernel_->program(), one_will_do ? parts.first(1) : parts, kernel_->chip(), topology_,
           options_, builder, backlog);
  report_ = builder.finish();
  report_.layout_search = search;
  if (!one_will_do || parts.size() == 1) return;
  std::vector<traces::Report> reports(parts.size(), report_);
  for (size_t i = 0; i < parts.size(); ++i)
    reports[i].slowest_chip = reports[i].chips.front().chip = parts[i].device.chip;
  report_ = traces::joined(reports);
}

Launch::Launch(std::shared_ptr<const Kernel> kernel, const sim::LaunchArrays& arrays,
               sim::LaunchOptions options)
    : Launch(std::move(kernel), std::array{Part{{}, arrays}}, {}, std::move(options)) {}

Launch Launch::joined(std::span<const Launch> launches) {
  Launch whole = launches.front();
  std::vector<traces::Report> reports{whole.report_};
  for (const Launch& launch : launches.subspan(1)) {
    whole.kept_.insert(whole.kept_.end(), launch.kept_.begin(), launch.kept_.end());
    reports.push_back(launch.report_);
  }
  whole.report_ = traces::joined(reports);
  return whole;
}

void Launch::keep(const Part& part) {
  Kept& kept = kept_.emplace_back(Kept{part.device});
  for (const isa::Buffer* input : kernel_->program().inputs()) {
    const std::byte* data = part.arrays.inputs.at(input->input);
    const size_t bytes = hostBytesOf(input->type);
    if (!data && bytes > 0 && (input->steers || !part.arrays.outputs.empty()))
      badInput("kernel '{}' needs the values of {}", kernel_->program().name, input->name);
    kept.inputs.emplace_back(data, input->steers ? data + bytes : data);
  }
}

traces::LayoutSearch Launch::takeFasterLayouts() {
  const auto timed = [&](const Kernel& kernel) {
    traces::ReportBuilder builder(kernel.program(), kernel.chip(), topology_);
    rerun(kernel.program(), {kept_.data(), devicesAreAlike() ? 1 : kept_.size()}, builder);
    return builder.finish();
  };
  traces::LayoutSearch search = traces::savingOver(timed(*kernel_->baseline()), timed(*kernel_));
  if (search.saved_cycles > 0) return search;
  kernel_ = kernel_->baseline();
  return {};
}

bool Launch::devicesAreAlike() const {
  if (kept_.size() == 1) return true;
  return kernel_->isIndependent() && backlog_.empty() &&
         !kernel_->program().contains(isa::Opcode::kSDevice) &&
         std::ranges::count(kept_, kept_.front().inputs, &Kept::inputs) == std::ssize(kept_);
}

int64_t Launch::rerun(const isa::Program& program, std::span<const Kept> kept,
                      sim::Listener& listener) const {
  std::vector<Part> parts;
  for (const Kept& one : kept) {
    Part& part = parts.emplace_back(Part{one.device});
    for (const std::vector<std::byte>& input : one.inputs)
      part.arrays.inputs.push_back(input.empty() ? nullptr : input.data());
  }
  sim::Backlog backlog = backlog_;
  return simulate(program, parts, kernel_->chip(), topology_, options_, listener, &backlog);
}

int64_t Launch::replay(sim::Listener& listener) const {
  return rerun(kernel_->program(), kept_, listener);
}

int64_t Launch::cyclesOf(isa::Cause cause) const {
  if (report_.overhead[cause].instructions == 0) return 0;
  sim::Listener nobody;
  const int64_t without = rerun(kernel_->programWithout(cause),
                                {kept_.data(), devicesAreAlike() ? 1 : kept_.size()}, nobody);
  return std::max<int64_t>(report_.cycles - without, 0);
}

traces::Report Launch::fullReport() const {
  traces::Report full = report_;
  for (const isa::Cause cause : traces::kOverheads) full.overhead[cause].cycles = cyclesOf(cause);
  return full;
}

}  // namespace tpusim::driver
