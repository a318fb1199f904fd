// Follows undefined data from the memory that nothing wrote to the outputs.
//
// It shadows every register, queue and buffer, and sees each instruction just before it runs. A
// shadow is empty while its value is all defined, which is nearly always, and then costs nothing.
// Padding and whatever a select masks off are undefined too, but never reach an output.
#pragma once

#include <bitset>
#include <deque>

#include "isa/timing.h"
#include "sim/checks/shadow_memory.h"
#include "sim/core/compute.h"

namespace tpusim::sim {

class UndefinedTracker {
 public:
  UndefinedTracker(const isa::Program& program, const isa::Generation& chip,
                   const std::vector<Storage>& memory, const ScalarUnit& scalars);

  void onScalar(const isa::Instruction& instruction);
  void onVector(const isa::Instruction& instruction, const Inputs& values);
  /// `receiver` follows the core that holds the target.
  void onCopy(const Box& source, UndefinedTracker& receiver, const Box& target);
  /// The box's contents are no longer to be relied on.
  void forget(const Box& box);

  /// One for each output that holds anything undefined.
  std::vector<Warning> warnings() const;

 private:
  /// The undefined bits of a vreg, or null, and where they were read.
  struct Shadow {
    Vreg bits = nullptr;
    uint32_t site = kUnread;
  };
  /// The columns of an MXU's weights that hold anything undefined.
  struct Weights {
    std::bitset<2 * size_t{isa::kLanes}> columns;
    uint32_t site = kUnread;
    int pushed = 0;
    bool is_split = false;
  };
  struct MxuShadow {
    std::array<Weights, isa::kStagingRegisters> staged;
    Weights current;
    std::vector<Shadow> sums;
  };

  Shadow of(isa::Operand operand) const;
  Shadow filled(uint32_t word, uint32_t site);
  void deliver(const isa::Instruction& instruction, Shadow shadow);
  void deliverScalar(const isa::Instruction& instruction, std::optional<uint32_t> site);
  Shadow computed(const isa::Instruction& instruction, const Inputs& values);
  Shadow load(const isa::Instruction& instruction);
  void store(const isa::Instruction& instruction, const uint32_t* mask);
  void feedTranspose(const isa::Instruction& instruction);
  void push(const isa::Instruction& instruction);
  void multiply(const isa::Instruction& instruction);
  /// Whether any element of a strip is undefined; and in `lanes`, if given, which.
  static bool scanStrip(Shadow shadow, isa::Format format, int strip,
                        std::bitset<isa::kLanes>* lanes = nullptr);
  ShadowMemory& shadowOf(const Box& box) { return shadows_[box.storage - memory_.data()]; }

  const isa::Program& program_;
  const isa::Generation& chip_;
  const std::vector<Storage>& memory_;
  const ScalarUnit& scalars_;
  VregPool pool_;
  Vreg zeros_;
  std::vector<ShadowMemory> shadows_;
  EnumArray<isa::Kind, std::vector<Shadow>> registers_;
  /// Of an undefined scalar, where it was read.
  std::vector<std::optional<uint32_t>> scalar_sites_;
  std::deque<std::optional<uint32_t>> to_scalar_;
  EnumArray<isa::Queue, std::array<std::deque<Shadow>, isa::kMaxUnits>> queues_;
  std::array<std::vector<Shadow>, isa::kMaxUnits> transposing_;
  std::vector<MxuShadow> mxus_;
};

}  // namespace tpusim::sim
