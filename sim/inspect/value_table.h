// The latest values of a kernel's variables on one core, copied from its registers as they are
// written. isa/debug_info.h says how the two are related.
#pragma once

#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "isa/debug_info.h"
#include "sim/checks/data_checker.h"

namespace tpusim::sim {

struct Element {
  enum class State : uint8_t {
    kDefined,
    kUndefined,
    kUnknown,  ///< It is not computed yet, or never, because nothing needs it.
  };
  State state;
  uint32_t code = 0;
};

class ValueTable {
 public:
  /// `wanted` says, for each variable of the program, whether to keep its value.
  ValueTable(const isa::Program& program, const isa::Generation& chip,
             const std::vector<bool>& wanted);

  /// Forgets what the block is about to compute again.
  void startBlock(uint32_t block);
  /// Call just after an instruction has run.
  void copyResult(const isa::Instruction& instruction, CoreView core, const DataChecker& checker);
  /// Call once the block's variables have been looked at.
  void finishBlock(uint32_t block);

  /// One element of a variable, by its row-major position.
  Element elementOf(uint32_t variable, int64_t position);
  /// The words of one of a variable's holders, padding included. Empty if they are unknown.
  std::span<const uint32_t> wordsOf(const isa::Operand& holder) const;

 private:
  struct Contents {
    std::vector<uint32_t> words;
    std::vector<uint32_t> undefined_bits;
  };
  struct Register {
    bool is_copied = false;
    bool is_known = false;
    /// After an assignment, the target and the source share the contents.
    std::shared_ptr<Contents> contents;
  };

  Register* registerWrittenBy(const isa::Instruction& instruction);

  const isa::Program& program_;
  const isa::DebugInfo& info_;
  size_t words_in_vreg_;
  /// Indexed by virtual register.
  std::vector<Register> registers_;
  /// For each variable, the place of each of its elements.
  std::unordered_map<uint32_t, std::vector<isa::ElementPlace>> places_;
};

}  // namespace tpusim::sim
