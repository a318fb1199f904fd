// Records the registers of each value during lowering, for isa/debug_info.h.
#pragma once

#include "compiler/lower/lowering.h"
#include "isa/debug_info.h"

namespace tpusim::compiler {

class VariableRecorder {
 public:
  explicit VariableRecorder(Lowering& lowering) : l_(lowering) {}

  /// Call once `op` has been lowered.
  void noteResults(Operation* op);
  void noteAssignment(std::span<const Operand> targets, std::span<const Operand> sources);
  /// Call at a point that a branch may jump to. The emitter reuses an empty block for such a point,
  /// so values recorded in that block would appear to be computed on paths that do not compute
  /// them.
  void noteJoin();

  isa::DebugInfo take() { return std::move(info_); }

 private:
  uint32_t currentBlock() { return l_.program().blocks.size() - 1; }
  /// Adds a variable that is an input, if the value has none yet.
  uint32_t variableOf(Value value, Operation* user);

  Lowering& l_;
  isa::DebugInfo info_;
  llvm::DenseMap<Value, uint32_t> variables_;
};

}  // namespace tpusim::compiler
