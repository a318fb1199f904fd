// The vector side of a core: its registers and queues, the VPU, EUP, XLUs and MXUs.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include <array>
#include <vector>

#include "isa/timing.h"
#include "sim/core/mxu.h"
#include "sim/core/scalar_unit.h"
#include "sim/core/shuffles.h"

namespace tpusim::sim {

/// Computes values and knows nothing of time. A timing-only launch has none.
class VectorUnit {
 public:
  VectorUnit(const isa::Generation& chip, MxuNumerics numerics, ScalarUnit& scalars,
             std::vector<Storage>& memory);

  void execute(const isa::Instruction& instruction);

 private:
  /// Null for an absent operand.
  const uint32_t* read(isa::Operand operand);
  /// Hands the vreg to the instruction's result register, or to its queue if it names none.
  void deliver(const isa::Instruction& instruction, Vreg vreg);
  void compute(const isa::Instruction& instruction, Destination out);
  void load(const isa::Instruction& instruction, Destination out);
  void store(const isa::Instruction& instruction);
  void feedTranspose(const isa::Instruction& instruction);

  ScalarUnit& scalars_;
  std::vector<Storage>& memory_;
  VregPool pool_;
  EnumArray<isa::Kind, std::vector<Vreg>> registers_;
  boost::unordered_flat_map<uint32_t, Vreg> immediates_;
  EnumArray<isa::Queue, std::array<VregQueue, isa::kMaxUnits>> queues_;
  std::array<std::vector<Vreg>, isa::kMaxUnits> transposing_;
  std::vector<Mxu> mxus_;
};

}  // namespace tpusim::sim
