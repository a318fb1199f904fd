// Notes the registers of each value as the lowering goes, for isa/debug_info.h.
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
  /// Call where control may next arrive from elsewhere. A block that is still empty is used again
  /// for that, and so would run at times when the values noted in it are not computed.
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
