// The vector side of a core: its queues, the VPU, EUP, XLUs and MXUs.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include <array>
#include <vector>

#include "isa/timing.h"
#include "sim/checks/stray_loads.h"
#include "sim/core/mxu.h"
#include "sim/semantics/compute.h"
#include "sim/semantics/lanes.h"

namespace tpusim::sim {

/// Computes values and knows nothing of time. A timing-only launch has none.
class VectorUnit {
 public:
  VectorUnit(const isa::Generation& chip, const LaunchOptions& options, CoreState& core,
             const StrayLoads& strays);
  VectorUnit(const VectorUnit&) = delete;
  VectorUnit& operator=(const VectorUnit&) = delete;
  /// The core's vector registers go with it.
  ~VectorUnit() { core_.vectors = {}; }

  /// Of a store: its value, and its mask if it has one. Of a subcore's access, also its positions.
  Inputs inputsOf(const isa::Instruction& instruction);
  void execute(const isa::Instruction& instruction, const Inputs& inputs);
  /// In place of `execute`, for a vector subcore's load or store.
  void accessLanes(const isa::Instruction& instruction, const LaneAccess& access,
                   const uint32_t* value);
  /// In place of `execute`, for a load that borrowing.h allows to. False if it has to copy anyway.
  bool borrow(const isa::Instruction& load);
  /// Its threads also serve copies.
  ProductQueue& products() { return products_; }

 private:
  void assign(isa::Operand result, VectorRegister value);
  /// Whether the operands of a multiply stay as they are until the block ends.
  bool areSteady(const isa::Instruction& instruction) const;
  /// Null for an absent operand.
  const uint32_t* read(isa::Operand operand);
  /// Hands the vreg to the instruction's result register, or to its queue if it names none.
  void deliver(const isa::Instruction& instruction, Vreg vreg);
  void load(const isa::Instruction& instruction, Destination out);
  void store(const isa::Instruction& instruction, const uint32_t* value, const uint32_t* mask);
  void feedTranspose(const isa::Instruction& instruction, const uint32_t* words);

  CoreState& core_;
  const StrayLoads& strays_;
  VregPool pool_;
  /// Other threads write these, so the core's own results stay out of their cache lines.
  VregPool products_pool_;
  boost::unordered_flat_map<uint32_t, Vreg> immediates_;
  EnumArray<isa::Queue, std::array<VregQueue, isa::kMaxUnits>> queues_;
  std::array<std::vector<Vreg>, isa::kMaxUnits> transposing_;
  std::vector<Mxu> mxus_;
  /// Last, so that its threads end before what they use does.
  ProductQueue products_;
};

}  // namespace tpusim::sim
