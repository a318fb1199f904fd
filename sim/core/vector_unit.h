// The vector side of a core: its queues, the VPU, EUP, XLUs and MXUs.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include <array>
#include <vector>

#include "isa/timing.h"
#include "sim/checks/out_of_bounds_loads.h"
#include "sim/core/mxu.h"
#include "sim/semantics/compute.h"
#include "sim/semantics/lanes.h"

namespace tpusim::sim {

/// Computes values and knows nothing of time. A timing-only launch has none.
class VectorUnit {
 public:
  VectorUnit(CoreState& core, const OutOfBoundsLoads& out_of_bounds, WorkQueue& work);
  VectorUnit(const VectorUnit&) = delete;
  VectorUnit& operator=(const VectorUnit&) = delete;
  /// The core's vector registers go with it.
  ~VectorUnit();

  /// The vector operands of an instruction. For a store, they are its value and its mask. A
  /// subcore's access also has its positions.
  Inputs inputsOf(const isa::Instruction& instruction);
  void execute(const isa::Instruction& instruction, const Inputs& inputs);
  /// In place of `execute`, for a vector subcore's load or store.
  void accessLanes(const isa::Instruction& instruction, const LaneAccess& access,
                   const uint32_t* value);
  /// Use in place of `execute` for a load that may borrow; see borrowing.h. Returns false, and does
  /// nothing, if this load has to copy after all.
  bool borrow(const isa::Instruction& load);

  /// The words of a vector register, a mask or an immediate. Null for an absent operand.
  const uint32_t* read(isa::Operand operand);
  /// Gives a register a new vreg, for the caller to fill. The old one stays readable until
  /// `releaseReplaced`.
  Vreg replace(isa::Operand reg);
  void releaseReplaced();

 private:
  void assign(isa::Operand result, VectorRegister value);
  /// Whether the operands of a multiply stay as they are until the block ends.
  bool areSteady(const isa::Instruction& instruction) const;
  /// Hands the vreg to the instruction's result register, or to its queue if it names none.
  void deliver(const isa::Instruction& instruction, Vreg vreg);
  void load(const isa::Instruction& instruction, Destination out);
  void store(const isa::Instruction& instruction, const uint32_t* value, const uint32_t* mask);
  void feedTranspose(const isa::Instruction& instruction, const uint32_t* words);

  CoreState& core_;
  const OutOfBoundsLoads& out_of_bounds_;
  WorkQueue& work_;
  VregPool pool_;
  /// The results of the MXU. Worker threads write them, so they have their own pool, which keeps
  /// them out of the cache lines of the core's other vregs.
  VregPool products_pool_;
  bool is_subcore_;
  boost::unordered_flat_map<uint32_t, Vreg> immediates_;
  EnumArray<isa::Queue, std::array<VregQueue, isa::kMaxUnits>> queues_;
  std::array<std::vector<Vreg>, isa::kMaxUnits> transposing_;
  std::vector<Mxu> mxus_;
  std::vector<VectorRegister> replaced_;
};

}  // namespace tpusim::sim
