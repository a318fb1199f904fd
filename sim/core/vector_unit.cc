#include "sim/core/vector_unit.h"

#include <algorithm>
#include <utility>

#include "isa/error.h"
#include "sim/core/scalar_unit.h"
#include "sim/simd/simd.h"

namespace tpusim::sim {

using isa::Instruction;
using isa::Opcode;

constexpr int kLanes = isa::TensorCore::kLanes;

VectorUnit::VectorUnit(CoreState& core, const OutOfBoundsLoads& out_of_bounds, WorkQueue& work)
    : core_(core),
      out_of_bounds_(out_of_bounds),
      work_(work),
      pool_(work.arithmetic().chip().sublanes),
      products_pool_(pool_.sublanes()),
      is_subcore_(core.program.isSubcore(core.position.id.core)) {
  const isa::Generation& chip = work.arithmetic().chip();
  for (const isa::Kind file : {isa::Kind::kVector, isa::Kind::kMask}) {
    core_.vectors[file].resize(chip.registers[file]);
    std::ranges::generate(core_.vectors[file],
                          [&] { return VectorRegister{pool_.take(), &pool_}; });
  }
  for (int i = 0; i < chip.mxu.count; ++i) mxus_.emplace_back(products_pool_, work);
}

VectorUnit::~VectorUnit() {
  work_.awaitAll();  // Jobs may still be using the MXUs' memory.
  core_.vectors = {};
}

const uint32_t* VectorUnit::read(isa::Operand operand) {
  if (operand.isRegister()) return core_.vectors[operand.kind][operand.value].words;
  if (!operand) return nullptr;
  Vreg& splat = immediates_[operand.value];
  if (!splat) std::fill_n(splat = pool_.take(), pool_.words(), operand.value);
  return splat;
}

void VectorUnit::assign(isa::Operand result, VectorRegister value) {
  const VectorRegister old = std::exchange(core_.vectors[result.kind][result.value], value);
  if (old.owner) old.owner->release(old.words);
}

Vreg VectorUnit::replace(isa::Operand reg) {
  VectorRegister& held = core_.vectors[reg.kind][reg.value];
  replaced_.push_back(std::exchange(held, {pool_.take(), &pool_}));
  return held.words;
}

void VectorUnit::releaseReplaced() {
  for (const VectorRegister& old : replaced_) {
    if (old.owner) old.owner->release(old.words);
  }
  replaced_.clear();
}

bool VectorUnit::borrow(const Instruction& load) {
  Storage& storage = core_.memory[load.operands[isa::kBuffer].value];
  const std::optional<int64_t> first =
      wholeVregAt(load, core_.readSigned(load.operands[isa::kBase]), storage, pool_.sublanes());
  if (first) assign(load.result, {storage.line(*first)});
  return first.has_value();
}

bool VectorUnit::areSteady(const Instruction& instruction) const {
  return std::all_of(
      &instruction.operands[0], &instruction.operands[1] + 1, [&](isa::Operand operand) {
        return !operand.isRegister() || !core_.vectors[operand.kind][operand.value].owner;
      });
}

void VectorUnit::deliver(const Instruction& instruction, Vreg vreg) {
  if (const isa::Operand result = instruction.result) {
    assign(result, {vreg, &pool_});
  } else {
    queues_[isa::infoOf(instruction.info().timing).fills][instruction.unit].push_back(vreg);
  }
}

Inputs VectorUnit::inputsOf(const Instruction& instruction) {
  const isa::Operands& in = instruction.operands;
  if (isa::isStore(instruction.opcode))
    return {read(in[isa::kStored]),
            in.size() > isa::kStoreMask ? read(in[isa::kStoreMask]) : nullptr};
  if (isa::isLaneAccess(instruction.opcode)) {
    const isa::LaneOperands operands = isa::laneOperandsOf(instruction);
    return {read(operands.value), operands.mask == isa::kAllOnes ? nullptr : read(operands.mask),
            read(operands.positions)};
  }
  Inputs inputs{};
  for (size_t i = 0; i < isa::vectorOperandsOf(instruction.opcode); ++i) inputs[i] = read(in[i]);
  return inputs;
}

void VectorUnit::execute(const Instruction& instruction, const Inputs& in) {
  const isa::Operands& operands = instruction.operands;
  switch (instruction.opcode) {
    case Opcode::kVStore:
    case Opcode::kVStoreMasked: return store(instruction, in[0], in[1]);
    case Opcode::kVToScalar:
      if (!instruction.result) return core_.to_scalar.push_back(in[0][0]);
      core_.scalars[instruction.result.value] = in[0][0];
      return;
    case Opcode::kVXpose:
    case Opcode::kVXposeEnd: return feedTranspose(instruction, in[0]);
    case Opcode::kMatPush:
    case Opcode::kMatPushXpose:
    case Opcode::kMatPushSplit:
    case Opcode::kMatPushSplitXpose:
      return mxus_[instruction.unit].push(instruction, {in[0], in[1]});
    case Opcode::kMatLatch: return mxus_[instruction.unit].latch(instruction);
    case Opcode::kMatMul:
      return mxus_[instruction.unit].multiply(instruction.format, {in[0], in[1]}, std::nullopt,
                                              areSteady(instruction));
    case Opcode::kMatMulAcc:
      return mxus_[instruction.unit].multiply(instruction.format, {in[0], in[1]},
                                              operands[2].asSigned(), /*is_steady=*/false);
    case Opcode::kPopMat:
      return assign(instruction.result, {mxus_[instruction.unit].pop(), &products_pool_});
    case Opcode::kPopAcc:
      return assign(instruction.result,
                    {mxus_[instruction.unit].takeSum(operands[0].asSigned()), &products_pool_});
    default: break;
  }
  if (const isa::Queue popped = isa::queuePoppedBy(instruction.opcode);
      popped != isa::Queue::kNone) {
    VregQueue& queue = queues_[popped][instruction.unit];
    deliver(instruction, queue.front());
    return queue.pop_front();
  }
  Vreg out = pool_.take();
  if (instruction.opcode == Opcode::kVLoad) {
    load(instruction, {out, pool_.sublanes()});
  } else if (is_subcore_) {
    // All the lanes of a vector subcore are at the start of the first sublane.
    compute(instruction, in, core_.scalars, {out, 1, isa::VectorSubcore::kMostLanes});
  } else {
    compute(instruction, in, core_.scalars, {out, pool_.sublanes()});
  }
  deliver(instruction, out);
}

void VectorUnit::load(const Instruction& instruction, Destination out) {
  const Storage& storage = core_.memory[instruction.operands[isa::kBuffer].value];
  const int64_t base = core_.readSigned(instruction.operands[isa::kBase]);
  if (const std::optional<int64_t> first = wholeVregAt(instruction, base, storage, out.sublanes))
    return simd::copy(storage.line(*first), out.words, pool_.words());
  if (instruction.operands[isa::kSublanes].value != isa::lowBits(out.sublanes)) {
    std::fill_n(out.words, pool_.words(), 0);
  }
  isa::forEachLine(instruction, [&](int64_t offset, int sublane) {
    uint32_t* words = sublaneOf(out.words, sublane);
    if (storage.has(base + offset)) {
      std::copy_n(storage.line(base + offset), kLanes, words);
    } else {
      std::fill_n(words, kLanes,
                  outOfBoundsWord(instruction, storage, base + offset, out_of_bounds_));
    }
  });
}

void VectorUnit::store(const Instruction& instruction, const uint32_t* value,
                       const uint32_t* mask) {
  const isa::Operands& in = instruction.operands;
  Storage& storage = core_.memory[in[isa::kBuffer].value];
  const int64_t base = core_.readSigned(in[isa::kBase]);
  const bool masked = mask != nullptr;
  if (const std::optional<int64_t> first =
          wholeVregAt(instruction, base, storage, pool_.sublanes());
      first && storage.origins().empty()) {
    uint32_t* lines = storage.line(*first);
    return masked ? simd::select(mask, value, lines, lines, pool_.words())
                  : simd::copy(value, lines, pool_.words());
  }
  if (!masked) mask = read(isa::kAllOnes);
  isa::forEachLine(instruction, [&](int64_t offset, int sublane) {
    checkAddress(storage, base + offset);
    uint32_t* line = storage.line(base + offset);
    const uint32_t* line_mask = sublaneOf(mask, sublane);
    if (masked) {
      simd::select(line_mask, sublaneOf(value, sublane), line, line, kLanes);
    } else {
      std::copy_n(sublaneOf(value, sublane), kLanes, line);
    }
    if (storage.origins().empty()) return;
    const int bits = isa::bitsOf(storage.buffer().type.format);
    for (int slot = 0; slot < 32 / bits; ++slot) {
      for (int lane = 0; lane < kLanes; ++lane) {
        if ((line_mask[lane] >> (slot * bits) & 1) == 0) continue;
        storage.origins()[storage.originOf(isa::Place{base + offset, lane, slot})] =
            instruction.site;
      }
    }
  });
}

void VectorUnit::accessLanes(const Instruction& instruction, const LaneAccess& access,
                             const uint32_t* value) {
  const Box& box = access.box;
  if (!isa::isLaneStore(instruction.opcode)) {
    Vreg out = pool_.take();
    std::fill_n(out, isa::VectorSubcore::kMostLanes, 0);
    for (const LaneRun& run : access.runs) {
      if (run.is_inside) {
        box.read(run.first, run.count, out + run.lane);
      } else {
        out[run.lane] = box.storage->freshWord();
      }
    }
    return deliver(instruction, out);
  }
  for (const LaneRun& run : access.runs) {
    if (instruction.opcode == Opcode::kVAddToLanes) {
      addTo(box, run.first, run.count, instruction.format, value + run.lane);
    } else {
      box.write(run.first, run.count, value + run.lane);
    }
    if (box.storage->origins().empty()) continue;
    box.forEachPart(run.first, run.count, [&](const isa::ViewPart& part) {
      std::fill_n(&box.storage->origins()[box.storage->originOf(part.base)], part.count,
                  instruction.site);
    });
  }
}

void VectorUnit::feedTranspose(const Instruction& instruction, const uint32_t* words) {
  std::vector<Vreg>& rows = transposing_[instruction.unit];
  std::copy_n(words, pool_.words(), rows.emplace_back(pool_.take()));
  if (instruction.opcode != Opcode::kVXposeEnd) return;
  for (int number = 0; number < instruction.operands[1].asSigned(); ++number) {
    Vreg out = pool_.take();
    transpose(rows, number, {out, pool_.sublanes()});
    deliver(instruction, out);
  }
  for (Vreg row : rows) pool_.release(row);
  rows.clear();
}

}  // namespace tpusim::sim
