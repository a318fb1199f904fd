#include "compiler/legalize/policy.h"

#include <fmt/ranges.h>

#include "compiler/common/diagnostics.h"
#include "compiler/common/types.h"

namespace tpusim::compiler {

std::string astypeText(isa::Format format) {
  return fmt::format("`.astype(jnp.{})`", isa::numpyNameOf(format));
}

Policy::Policy(func::FuncOp kernel, const isa::Generation& chip, Compat compat)
    : chip(chip), compat_(compat) {
  const auto own = kernel->getAttrOfType<mlir::BoolAttr>(tpu::kCompatAttr);
  if (own && compat != Compat::kAll) compat_ = own.getValue() ? Compat::kOn : Compat::kOff;
}

void Policy::permit(Operation* op, const Emulation& emulation) const {
  // The evidence is of the TensorCore's compiler, and says nothing about a SparseCore's.
  if (isOnSubcore(op)) return;
  const bool needs_all = emulation.evidence == Evidence::kRefuses;
  if (compat_ >= (needs_all ? Compat::kAll : Compat::kOn)) {
    if (emulation.evidence == Evidence::kDoesIt) return;
    return warnAt(
        op, kMayRefuse,
        fmt::format("tpusim emulates {}, which the real compiler {} on {}. To be safe, {}",
                    emulation.what, needs_all ? "is not known to do" : "may not do", chip.name,
                    emulation.by_hand));
  }
  std::vector<std::string> having;
  for (const isa::Generation& other : isa::builtInGenerations()) {
    if (emulation.is_native_on(other)) having.push_back(other.name);
  }
  const std::string elsewhere =
      having.empty()
          ? ""
          : fmt::format("\n    - use a generation that has it: {}", fmt::join(having, ", "));
  refuse(op, emulation.code, emulation.phrase,
         fmt::format("{} does not have {}. You can:\n    - {}\n    - emulate it with {}{}",
                     chip.name, emulation.what, emulation.by_hand,
                     needs_all ? "compat=\"all\" (--compat all), in tpusim alone"
                               : "compat=\"on\" (--compat on), and no xla_mosaic_compat_mode=false",
                     elsewhere));
}

}  // namespace tpusim::compiler
