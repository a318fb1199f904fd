// The architectural state of one core: its memories, its registers, and where it is in its program.
// sim/core/ executes instructions on a `CoreState`. Checkers see it only through a `CoreView`.
#pragma once

#include <deque>
#include <span>
#include <string>
#include <vector>

#include "isa/generation.h"
#include "isa/program.h"
#include "sim/memory/box.h"
#include "sim/state/vreg_pool.h"

namespace tpusim::sim {

/// Identifies a core within its launch.
struct Position {
  CoreId id;
  /// The core's index among all the cores of the launch, counted device by device.
  int number;
  /// The logical id of its device, and how many devices there are.
  int device;
  int devices;
};

/// A box of elements of a buffer, in no core's memory in particular. All the cores of a launch have
/// the same buffers, so one core can name a region for another. It may be out of bounds.
struct Region {
  uint32_t buffer;
  Index start;
  Shape size;
};

struct VectorRegister {
  Vreg words;
  /// The pool that the words came from. Null if they point straight into VMEM; see
  /// sim/core/borrowing.h.
  VregPool* owner = nullptr;
};

struct CoreState {
  const isa::Program& program;
  const Position position;
  /// The contents of each buffer. A buffer that several cores share is stored by one of them.
  std::vector<Storage> memory;
  std::vector<uint32_t> scalars;
  /// The vector and mask registers. A timing-only launch has none.
  EnumArray<isa::Kind, std::vector<VectorRegister>> vectors;
  /// Words on their way from the vector side to `spop`.
  std::deque<uint32_t> to_scalar;

  uint32_t block = 0;
  /// The instruction that is executing, or else the last one that did.
  const isa::Instruction* current = nullptr;
  /// The current grid indices. Empty before the first step, and for a kernel without a grid.
  Index grid_step;
  /// For each axis, one more than the highest index so far.
  Index grid_extents;

  uint32_t read(isa::Operand operand) const {
    return operand.isImmediate() ? operand.value : scalars[operand.value];
  }
  int32_t readSigned(isa::Operand operand) const { return static_cast<int32_t>(read(operand)); }
  /// The element that an `sld` or `sst` addresses. It may be outside the buffer.
  int64_t elementOf(const isa::Instruction& access) const {
    return int64_t{readSigned(access.operands[isa::kBase])} +
           access.operands[isa::kOffset].asSigned();
  }
  Region regionOf(const isa::BoxOperands& operands) const;
  Box boxOf(const Region& region);
  Box boxOf(const isa::BoxOperands& operands);
  /// Faults if there is no such semaphore.
  Semaphore& semaphore(uint32_t buffer, int64_t index);
  CoreLocation whereIs(const isa::Instruction* instruction) const;
};

/// A read-only view of a core, for checkers and debuggers. It is cheap to copy.
class CoreView {
 public:
  CoreView(CoreState& state) : state_(&state) {}

  const Position& position() const { return state_->position; }
  uint32_t block() const { return state_->block; }
  /// The instruction that is executing. Null before the first.
  const isa::Instruction* current() const { return state_->current; }
  const Index& gridStep() const { return state_->grid_step; }
  CoreLocation location() const { return state_->whereIs(state_->current); }

  /// The words of a vreg or a mask. Null if the core has no such register, or has finished.
  const uint32_t* vector(isa::Operand reg) const {
    const std::vector<VectorRegister>& file = state_->vectors[reg.kind];
    return reg.value < file.size() ? file[reg.value].words : nullptr;
  }
  std::span<const uint32_t> scalars() const { return state_->scalars; }
  std::span<const Storage> memory() const { return state_->memory; }
  uint32_t read(isa::Operand operand) const { return state_->read(operand); }
  int32_t readSigned(isa::Operand operand) const { return state_->readSigned(operand); }
  int64_t elementOf(const isa::Instruction& access) const { return state_->elementOf(access); }
  /// The box that these registers name, for reading it or asking about its addresses.
  Box boxOf(const isa::BoxOperands& operands) const { return state_->boxOf(operands); }
  Box boxOf(const Region& region) const { return state_->boxOf(region); }

 private:
  CoreState* state_;
};

/// Faults unless `address` is one of the storage's lines or elements.
void checkAddress(const Storage& storage, int64_t address);

}  // namespace tpusim::sim
