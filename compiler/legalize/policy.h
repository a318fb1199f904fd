// The `legalize` folder rewrites the types and operations that a chip lacks into those that it has,
// or refuses them as the real compiler would. That emulation is *compat mode*. The parts:
//
//     legalize.cc       the pass, with casts and narrow arithmetic
//     matmul_types.h    the operand types of a matmul; matmul.cc has its precision
//     composites.h      operations that are made of simpler ones
//     support.h         operations that some real compilers refuse
//
// This header decides whether an emulation is allowed for a kernel, and words the refusal or the
// warning.
#pragma once

#include "compiler/common/mlir.h"
#include "compiler/legalize/compat.h"
#include "isa/generation.h"

namespace tpusim::compiler {

/// Whether the real compiler is known to perform an emulation.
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

  /// Throws a refusal unless `op` may be emulated. Warns if the real compiler might refuse it.
  void permit(Operation* op, const Emulation& emulation) const;

  const isa::Generation& chip;

 private:
  Compat compat_;
};

/// Such as ".astype(jnp.bfloat16)", in backquotes.
std::string astypeText(isa::Format format);

}  // namespace tpusim::compiler
