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
enum class Way : uint8_t { kCheapest, kInRegisters, kThroughVmem };

/// Constants fold, and within a block an instruction that was already emitted is used again. So
/// callers ask for what they need vreg by vreg, and a splat or a broadcast costs one register.
class Emitter {
 public:
  Emitter(isa::Program& program, const isa::Generation& chip);

  const isa::Generation& chip() const { return chip_; }
  isa::Program& program() { return program_; }

  /// Everything emitted from now on has this site and this cause.
  void setOrigin(const isa::Site& site, isa::Cause cause);

  /// The same, but with a site that has a number of its own, so that they can be told from all
  /// others.
  void forkSite();

  /// An instruction that only computes its result.
  Operand compute(Opcode opcode, const isa::Operands& operands, Format format = Format::kNone,
                  Format to = Format::kNone);
  /// Any instruction, as it is. Starts a new block if it ends this one.
  Operand emit(Opcode opcode, const isa::Operands& operands, Format format = Format::kNone,
               int unit = 0);
  /// A check, whose fault calls the value `what`. It is left out if constants pass it.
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

  /// The instruction that `compute` gave this register by, if that was in the current block.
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
  /// A branch whose target `land` gives later. Returns its block.
  size_t branchForward(Opcode opcode, Operand condition);
  void land(size_t branch);

  /// A buffer for the compiler's own use. There is one of each name, as long as the longest asked
  /// for.
  Operand ownBuffer(isa::Buffer buffer);

  /// A position in the current block.
  size_t mark() const { return program_.blocks.back().instructions.size(); }
  /// What the instructions since then cost: each its share of a cycle of the slots that it can use.
  double costSince(size_t mark) const;
  double costOf(isa::Slot slot) const { return 1.0 / chip_.slots[slot]; }

  /// By the formats of a cast, the number of the recipe that was chosen for it.
  std::map<isa::FormatPair, size_t> cast_recipes;
  Way way = Way::kCheapest;
  /// Where the next trip through VMEM starts, so that it need not wait for the one before.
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
