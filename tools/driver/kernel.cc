#include "tools/driver/kernel.h"

#include "compiler/schedule/schedule.h"
#include "traces/report_builder.h"

namespace tpusim::driver {

size_t hostBytesOf(const isa::ArrayType& type) {
  return product(type.shape) * isa::hostBytesOf(type.format);
}

Kernel::Kernel(isa::Program lowered, isa::Generation chip)
    : chip_(std::move(chip)),
      lowered_(std::move(lowered)),
      program_(compiler::schedule(lowered_, chip_)) {
  isa::verify(program_, chip_);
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

Launch::Launch(std::shared_ptr<const Kernel> kernel, const sim::LaunchArrays& arrays,
               sim::LaunchOptions options)
    : kernel_(std::move(kernel)), options_(std::move(options)) {
  const isa::Program& program = kernel_->program();
  for (const isa::Buffer* input : program.inputs()) {
    const std::byte* data = arrays.inputs.at(input->input);
    const size_t bytes = hostBytesOf(input->type);
    if (!data && bytes > 0 && (input->steers || !arrays.outputs.empty())) {
      badInput("kernel '{}' needs the values of {}", program.name, input->name);
    }
    steering_.emplace_back(data, input->steers ? data + bytes : data);
  }
  traces::ReportBuilder builder(program, kernel_->chip());
  sim::launch(program, kernel_->chip(), arrays, options_, builder);
  report_ = builder.finish();
}

int64_t Launch::cyclesOf(isa::Cause cause) const {
  if (report_.overhead[cause].instructions == 0) return 0;
  sim::LaunchArrays arrays;
  for (const std::vector<std::byte>& input : steering_)
    arrays.inputs.push_back(input.empty() ? nullptr : input.data());
  sim::Listener nobody;
  const int64_t without =
      sim::launch(kernel_->programWithout(cause), kernel_->chip(), arrays, options_, nobody);
  return std::max<int64_t>(report_.cycles - without, 0);
}

traces::Report Launch::fullReport() const {
  traces::Report full = report_;
  for (const isa::Cause cause : traces::kOverheads) full.overhead[cause].cycles = cyclesOf(cause);
  return full;
}

}  // namespace tpusim::driver
