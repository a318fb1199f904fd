#include "compiler/import/xla_flags.h"

#include <llvm/ADT/StringExtras.h>

#include "compiler/common/types.h"

namespace tpusim::compiler {

std::optional<int64_t> scopedVmemBytesIn(StringRef flags) {
  constexpr StringRef kScopedVmem = "xla_tpu_scoped_vmem_limit_kib";
  SmallVector<StringRef> words;
  llvm::SplitString(flags, words);
  int32_t kibibytes = -1;  // XLA's own way to ask for the default.
  for (size_t i = 0; i < words.size(); ++i) {
    auto [name, value] = words[i].ltrim('-').split('=');
    if (name != kScopedVmem) continue;
    if (!words[i].contains('=') && i + 1 < words.size()) value = words[++i];
    if (value.getAsInteger(10, kibibytes))
      badInput("--{} must be a whole number of KiB, not '{}'", kScopedVmem.str(), value.str());
  }
  return kibibytes < 0 ? std::nullopt : std::optional(int64_t{kibibytes} * 1024);
}

void applyXlaFlags(ModuleOp module, StringRef flags) {
  const std::optional<int64_t> limit = scopedVmemBytesIn(flags);
  if (!limit) return;
  mlir::Builder builder(module.getContext());
  for (func::FuncOp kernel : kernelsOf(module)) {
    if (!kernel->hasAttr(tpu::kVmemLimitAttr))
      kernel->setAttr(tpu::kVmemLimitAttr, builder.getI64IntegerAttr(*limit));
  }
}

}  // namespace tpusim::compiler
