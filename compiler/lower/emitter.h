// Appends instructions on virtual registers to a program.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include <map>
#include <optional>
#include <span>

#include "isa/generation.h"
#include "isa/program.h"

namespace tpusim::compiler {

using isa::Alu;
using isa::Format;
using isa::imm;
using isa::immFloat;
using isa::Kind;
using isa::Opcode;
using isa::Operand;

/// Some strips of a vreg, and the same lanes of each.
struct Rectangle {
  int first_strip;
  int end_strip;
  int first_lane;
  int end_lane;
};

/// How the planner moves data between sublanes. Kernels always take the cheapest way; the others
/// are there to be measured against it.
enum class MoveMethod : uint8_t { kCheapest, kInRegisters, kThroughVmem };

/// The emitter folds constants, and within a block it reuses an equal instruction that it has
/// already emitted. Callers can therefore simply ask for what each vreg needs, and a splat or a
/// broadcast still costs only one register.
class Emitter {
 public:
  Emitter(isa::Program& program, const isa::Generation& chip);

  const isa::Generation& chip() const { return chip_; }
  isa::Program& program() { return program_; }

  /// Everything emitted from now on has this site and this cause.
  void setOrigin(const isa::Site& site, isa::Cause cause);

  /// Continues with a copy of the current site under a new number, so that the instructions that
  /// follow can be told from all others.
  void forkSite();

  /// Emits an instruction that has no effect but its result, or returns an equal earlier result.
  Operand compute(Opcode opcode, const isa::Operands& operands, Format format = Format::kNone,
                  Format to = Format::kNone);
  /// Emits any instruction, without folding or reuse. If it ends its block, a new block is started.
  Operand emit(Opcode opcode, const isa::Operands& operands, Format format = Format::kNone,
               int unit = 0);
  /// Emits a run-time check. `what` names the value in the fault's message. Nothing is emitted if
  /// the operands are constants that pass.
  void check(Opcode opcode, Operand value, Operand bound, const std::string& what);

  /// `alu` on the scalar unit, on the VPU or EUP, or on masks, as `file` says.
  Operand apply(Kind file, Alu alu, Format format, Operand a, Operand b = {});
  Operand scalar(Alu alu, Operand a, Operand b) {
    return apply(Kind::kScalar, alu, Format::kS32, a, b);
  }
  Operand integer(Alu alu, Operand a, Operand b = {}) {
    return apply(Kind::kVector, alu, Format::kS32, a, b);
  }
  Operand real(Alu alu, Operand a, Operand b = {}) {
    return apply(Kind::kVector, alu, Format::kF32, a, b);
  }
  Operand mask(Alu alu, Operand a, Operand b) {
    return apply(Kind::kMask, alu, Format::kNone, a, b);
  }
  Operand select(Operand mask, Operand yes, Operand no) {
    return compute(Opcode::kVSelect, {mask, yes, no});
  }

  /// The instruction that wrote a register, if `compute` emitted it in the current block.
  std::optional<isa::Instruction> writerOf(Operand reg) const;

  /// The mask of the rectangles, for elements of `bits`.
  Operand maskOf(int bits, std::span<const Rectangle> rectangles);

  /// A register that `assign` may write more than once.
  Operand newRegister(Kind file) { return {file, next_register_++}; }
  /// Assigns all at once: no source sees a new value. A block must end before a target is read.
  void assign(std::span<const Operand> targets, std::span<const Operand> sources);

  /// Ends the current block, unless it is empty, and returns the next one as a branch's target.
  Operand startBlock();
  void setInBody(bool in_body);
  /// Emits a forward branch, and returns its block. Pass that to `land` at the branch's target.
  size_t branchForward(Opcode opcode, Operand condition);
  void land(size_t branch);

  /// Returns a scratch buffer for the compiler's own use. Requests with the same name share one
  /// buffer, which grows to the largest size asked for.
  Operand ownBuffer(isa::Buffer buffer);

  /// A position in the current block.
  size_t mark() const { return program_.blocks.back().instructions.size(); }
  /// The cost of the instructions emitted since `mark`. Each costs one cycle divided by the number
  /// of slots that can issue it.
  double costSince(size_t mark) const;
  double costOf(isa::Slot slot) const { return 1.0 / chip_.slots[slot]; }

  /// The recipe that was chosen for each pair of formats; see sequences/float_casts.h.
  std::map<isa::FormatPair, size_t> cast_recipes;
  MoveMethod method = MoveMethod::kCheapest;
  /// The scratch line at which the next round trip through VMEM starts. Using fresh lines means
  /// that it need not wait for the previous one.
  int64_t next_scratch_line = 0;

 private:
  isa::Instruction& append(Opcode opcode, const isa::Operands& operands);
  void openBlock();
  uint32_t siteNumber(const isa::Site& site);

  struct Key {
    Opcode opcode;
    Format format;
    Format to;
    std::array<Operand, 4> operands;
    bool operator==(const Key&) const = default;
  };
  struct KeyHash {
    size_t operator()(const Key& key) const;
  };

  isa::Program& program_;
  const isa::Generation& chip_;
  uint32_t site_ = 0;
  isa::Cause cause_ = isa::Cause::kPipeline;
  bool in_body_ = false;
  uint32_t next_register_ = 0;
  std::map<isa::Site, uint32_t> sites_;
  boost::unordered_flat_map<Key, Operand, KeyHash> computed_;
  /// By register, the position in its block of the instruction that computed it.
  std::vector<uint32_t> positions_;
};

}  // namespace tpusim::compiler
