// What compat mode allows for one kernel, and how it says no.
#pragma once

#include "compiler/common/mlir.h"
#include "compiler/legalize/compat.h"
#include "isa/generation.h"

namespace tpusim::compiler {

/// What is known of the real compiler and an emulation.
enum class Evidence : uint8_t {
  kDoesIt,
  kMayDoIt,  ///< Its documentation says so, or only some versions do.
  kRefuses,
};

struct Emulation {
  Evidence evidence;
  /// Such as "a bf16 by s8 matmul".
  std::string what;
  /// How to do without it, such as "cast the right operand with `.astype(jnp.bfloat16)`".
  std::string by_hand;
  /// The real compiler's words and code when it refuses.
  std::string phrase;
  std::string code;
  /// Whether a generation needs no emulation.
  std::function<bool(const isa::Generation&)> is_native_on;
};

class Policy {
 public:
  /// The kernel's own `xla_mosaic_compat_mode` overrides `on` and `off`, as it overrides XLA's
  /// flag.
  Policy(func::FuncOp kernel, const isa::Generation& chip, Compat compat);

  /// Returns if `op` may be emulated, having warned if the real compiler may not. Otherwise
  /// refuses.
  void permit(Operation* op, const Emulation& emulation) const;

  const isa::Generation& chip;

 private:
  Compat compat_;
};

/// Such as ".astype(jnp.bfloat16)", in backquotes.
std::string astypeText(isa::Format format);

}  // namespace tpusim::compiler
