#include "tools/driver/executable.h"

#include <algorithm>
#include <cstring>

namespace tpusim::driver {

uint32_t Array::codeAt(int64_t position) const {
  const int size = isa::hostBytesOf(type.format);
  uint32_t code = 0;
  std::memcpy(&code, &bytes[position * size], size);
  return code & isa::lowBits(isa::bitsOf(type.format));
}

void Array::setCode(int64_t position, uint32_t code) {
  const int size = isa::hostBytesOf(type.format);
  std::memcpy(&bytes[position * size], &code, size);
}

int64_t Run::cycles() const {
  int64_t total = 0;
  for (const Launch& launch : launches) total += launch.report().cycles;
  return total;
}

Executable::Executable(compiler::CompiledModule module)
    : module_(std::move(module)), types_(module_.inputs) {
  for (size_t number = 0; number < module_.kernels.size(); ++number)
    kernels_.push_back(std::make_shared<Kernel>(module_, number));
  first_result_.push_back(types_.size());
  for (const compiler::Launch& launch : module_.launches) {
    for (const isa::Buffer* output : kernels_[launch.kernel]->program().outputs())
      types_.push_back(output->type);
    first_result_.push_back(types_.size());
  }
  // A launch whose result steers a later one has to compute it, from all its operands.
  steering_.resize(types_.size());
  for (size_t number = module_.launches.size(); number-- > 0;) {
    const compiler::Launch& launch = module_.launches[number];
    for (const isa::Buffer* input : kernels_[launch.kernel]->program().inputs()) {
      if (input->steers || anySteers(number)) steering_[launch.operands[input->input]] = true;
    }
  }
}

bool Executable::anySteers(size_t launch) const {
  for (size_t array = first_result_[launch]; array < first_result_[launch + 1]; ++array) {
    if (steering_[array]) return true;
  }
  return false;
}

std::vector<isa::ArrayType> Executable::outputTypes() const {
  std::vector<isa::ArrayType> types;
  types.reserve(module_.outputs.size());
  for (const size_t array : module_.outputs) types.push_back(types_[array]);
  return types;
}

Run Executable::run(const std::vector<Array>& inputs, Mode mode,
                    const sim::LaunchOptions& options) const {
  std::vector<Output> results(types_.size());
  const auto arrayAt = [&](size_t number) -> const Array& {
    return number < inputs.size() ? inputs[number] : results[number].array;
  };
  Run run;
  for (size_t number = 0; number < module_.launches.size(); ++number) {
    const compiler::Launch& launch = module_.launches[number];
    const std::span<Output> own(results.data() + first_result_[number],
                                first_result_[number + 1] - first_result_[number]);
    std::vector<std::vector<uint32_t>> origins;
    sim::LaunchArrays arrays{.origins = mode == Mode::kValuesAndOrigins ? &origins : nullptr};
    for (const size_t operand : launch.operands) {
      arrays.inputs.push_back(arrayAt(operand).bytes.empty() ? nullptr
                                                             : arrayAt(operand).bytes.data());
    }
    for (size_t i = 0; i < own.size() && (mode != Mode::kTimingOnly || anySteers(number)); ++i) {
      const isa::ArrayType& type = types_[first_result_[number] + i];
      own[i].array = {type, std::vector<std::byte>(hostBytesOf(type))};
      arrays.outputs.push_back(own[i].array.bytes.data());
    }
    run.launches.emplace_back(kernels_[launch.kernel], arrays, options);
    for (size_t i = 0; i < origins.size(); ++i) {
      own[i].origins = std::move(origins[i]);
      own[i].sites = kernels_[launch.kernel]->program().sites;
    }
  }
  if (mode == Mode::kTimingOnly) return run;
  for (const size_t array : module_.outputs) {
    const bool is_shared = std::ranges::count(module_.outputs, array) > 1;
    if (array < inputs.size()) results[array].array = inputs[array];
    run.outputs.push_back(is_shared ? results[array] : std::move(results[array]));
  }
  return run;
}

}  // namespace tpusim::driver
