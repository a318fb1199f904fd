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

Executable::Executable(compiler::CompiledModule module, const std::string& topology)
    : module_(std::move(module)),
      topology_(topologyFor(topology, static_cast<int>(product(module_.mesh)), module_.chip)),
      types_(module_.inputs) {
  for (size_t i = 0; i < types_.size(); ++i)
    input_types_.push_back(
        {types_[i].format, shardsOf(i, module_.input_shardings, i).wholeShape()});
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
      if (input->steers || mustCompute(number)) steering_[launch.operands[input->input]] = true;
    }
  }
}

/// The handles of semaphores steer, but a timing-only launch gives those too.
bool Executable::mustCompute(size_t launch) const {
  const isa::Program& program = kernels_[module_.launches[launch].kernel]->program();
  return std::ranges::any_of(program.outputs(), [&](const isa::Buffer* output) {
    return steering_[first_result_[launch] + output->output] && !output->outlivesLaunch();
  });
}

Shards Executable::shardsOf(size_t array, std::span<const compiler::Sharding> shardings,
                            size_t position) const {
  return {module_.mesh, shardings.empty() ? compiler::Sharding() : shardings[position],
          types_[array].shape};
}

std::vector<isa::ArrayType> Executable::outputTypes() const {
  std::vector<isa::ArrayType> types;
  types.reserve(module_.outputs.size());
  for (const size_t array : module_.outputs) {
    types.push_back({types_[array].format,
                     shardsOf(array, module_.output_shardings, types.size()).wholeShape()});
  }
  return types;
}

Executable::DeviceArrays Executable::distribute(const std::vector<Array>& inputs,
                                                int device) const {
  DeviceArrays arrays{std::vector<Output>(types_.size()),
                      std::vector<const std::byte*>(types_.size())};
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].bytes.empty()) continue;
    arrays.data[i] = inputs[i].bytes.data();
    if (types_[i] == input_types_[i]) continue;
    std::vector<std::byte>& part = arrays.own[i].array.bytes;
    part.resize(hostBytesOf(types_[i]));
    shardsOf(i, module_.input_shardings, i)
        .extract(device, isa::hostBytesOf(types_[i].format), arrays.data[i], part.data());
    arrays.data[i] = part.data();
  }
  return arrays;
}

Launch Executable::launch(size_t number, std::span<DeviceArrays> devices, Mode mode,
                          const sim::LaunchOptions& options, sim::Backlog& backlog) const {
  const std::shared_ptr<const Kernel>& kernel = kernels_[module_.launches[number].kernel];
  const size_t first = first_result_[number];
  const auto allocate = [&](DeviceArrays& device, size_t array) {
    std::vector<std::byte>& bytes = device.own[array].array.bytes;
    bytes.resize(hostBytesOf(types_[array]));
    device.data[array] = bytes.data();
    return bytes.data();
  };
  const bool computes = mode != Mode::kTimingOnly || mustCompute(number);
  std::vector<std::vector<std::vector<uint32_t>>> origins(devices.size());
  std::vector<Part> parts;
  for (int id = 0; DeviceArrays& device : devices) {
    Part& part = parts.emplace_back(Part{{.chip = id, .id = id}});
    for (const size_t operand : module_.launches[number].operands)
      part.arrays.inputs.push_back(device.data[operand]);
    for (size_t array = first; computes && array < first_result_[number + 1]; ++array)
      part.arrays.outputs.push_back(allocate(device, array));
    if (mode == Mode::kValuesAndOrigins) part.arrays.origins = &origins[id];
    ++id;
  }

  Launch finished(kernel, parts, topology_, options, &backlog);
  for (size_t id = 0; id < devices.size(); ++id) {
    for (const auto& [result, handles] : backlog.results())
      std::memcpy(allocate(devices[id], first + result), handles.data(),
                  std::span(handles).size_bytes());
    for (size_t i = 0; i < origins[id].size(); ++i) {
      devices[id].own[first + i].origins = std::move(origins[id][i]);
      devices[id].own[first + i].sites = finished.kernel().program().sites;
    }
  }
  return finished;
}

Output Executable::collect(size_t output, std::span<DeviceArrays> devices) const {
  const size_t array = module_.outputs[output];
  const isa::ArrayType type = outputTypes()[output];
  Output& first = devices.front().own[array];
  if (type == types_[array] && array >= input_types_.size() &&
      std::ranges::count(module_.outputs, array) == 1) {
    first.array.type = type;
    return std::move(first);
  }
  Output whole{{type, std::vector<std::byte>(hostBytesOf(type))},
               std::vector<uint32_t>(first.origins.empty() ? 0 : product(type.shape)),
               first.sites};
  const Shards shards = shardsOf(array, module_.output_shardings, output);
  for (int id = 0; id < std::ssize(devices); ++id) {
    if (!shards.isFirstHolder(id) || whole.array.bytes.empty()) continue;
    shards.insert(id, isa::hostBytesOf(type.format), devices[id].data[array],
                  whole.array.bytes.data());
    if (whole.origins.empty()) continue;
    shards.insert(id, sizeof(uint32_t), devices[id].own[array].origins.data(),
                  whole.origins.data());
  }
  return whole;
}

Run Executable::run(const std::vector<Array>& inputs, Mode mode,
                    const sim::LaunchOptions& options) const {
  if (mode != Mode::kTimingOnly)
    requireRoomFor(std::span(types_).subspan(input_types_.size()), product(module_.mesh));
  std::vector<DeviceArrays> devices(product(module_.mesh));
  for (int id = 0; id < std::ssize(devices); ++id) devices[id] = distribute(inputs, id);
  Run run;
  sim::Backlog backlog;
  for (size_t number = 0; number < module_.launches.size(); ++number)
    run.launches.push_back(launch(number, devices, mode, options, backlog));
  backlog.requireEmpty();
  for (size_t output = 0; mode != Mode::kTimingOnly && output < module_.outputs.size(); ++output)
    run.outputs.push_back(collect(output, devices));
  for (const size_t output : module_.masks) {
    if (mode == Mode::kTimingOnly) break;
    Array& mask = run.outputs[output].array;
    for (int64_t position = 0, count = product(mask.type.shape); position < count; ++position)
      mask.setCode(position, mask.codeAt(position) != 0 ? 1 : 0);
  }
  return run;
}

}  // namespace tpusim::driver
