#include "compiler/plan/plan.h"

namespace tpusim::plan {

std::string_view nameOf(WorkKind kind) {
  constexpr std::string_view kNames[] = {"kernel", "matmul", "convolution", "collective", "other"};
  return kNames[static_cast<size_t>(kind)];
}

Plan planOf(isa::Program program, isa::Generation chip) {
  isa::verify(program, chip);
  Plan plan{.chip = std::move(chip), .meshes = {Mesh()}};
  const auto addArray = [&](const isa::Buffer* buffer, std::vector<Port>& ports) {
    ports.push_back({buffer->type.shape, Sharding(buffer->type.shape.size())});
    return plan.add({buffer->type});
  };
  for (const isa::Buffer* input : program.inputs())
    plan.main.parameters.push_back(addArray(input, plan.inputs));
  for (const isa::Buffer* output : program.outputs())
    plan.main.results.push_back(addArray(output, plan.outputs));
  plan.main.steps.push_back({Launch{0}, plan.main.parameters, plan.main.results});
  plan.kernels.push_back(std::move(program));
  return plan;
}

}  // namespace tpusim::plan
