#include "runtime/mpmd.h"

#include "compiler/mpmd/program.h"
#include "runtime/hbm_use.h"

namespace tpusim::runtime {

Executable compileMpmd(std::string_view contents, const std::string& name,
                       const mpmd::Config& config, const MpmdOptions& options) {
  const std::string& device = options.compile.device;
  const isa::Generation chip = isa::loadGeneration(device.empty() ? isa::kDefaultDevice : device);
  const mpmd::ImportedProgram program = mpmd::importProgram(
      contents, name, config,
      {options.explain, options.compile.after_pass, options.compile.provenance});
  Placement placement = place(program.meshes, config, options.topology, chip);
  compiler::CompileOptions compiling = options.compile;
  compiling.is_program = true;
  compiling.topology = placement.topology.str();
  compiling.chips = placement.chips;
  plan::Plan plan = compiler::compile(program.text, name, compiling);
  for (size_t number = 0; number < plan.meshes.size(); ++number)
    plan.meshes[number].name = program.meshes[number].name;
  plan.warnings.insert(plan.warnings.begin(), program.warnings.begin(), program.warnings.end());
  plan.schedule = config.schedule;
  checkHbm(plan);
  return {std::move(plan), std::move(placement)};
}

}  // namespace tpusim::runtime
