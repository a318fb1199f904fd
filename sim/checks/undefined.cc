#include "sim/checks/undefined.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "sim/checks/taint.h"
#include "sim/simd/simd.h"

namespace tpusim::sim {

using isa::Instruction;
using isa::Opcode;

constexpr int kLanes = isa::TensorCore::kLanes;

UndefinedTracker::UndefinedTracker(const isa::Program& program, const isa::Generation& chip,
                                   CoreView core, bool has_results, const OutOfBoundsLoads* sources)
    : program_(program),
      chip_(chip),
      core_(core),
      sources_(sources),
      pool_(chip.sublanes),
      zeros_(filled(0, kUnread).bits),
      scalar_shadows_(chip.registers[isa::Kind::kScalar]),
      mxus_(chip.mxu.count, {.sums = std::vector<Shadow>(isa::accumulatorVregs(chip))}) {
  for (const Storage& storage : core.memory())
    shadows_.emplace_back(storage, storage.buffer().space != isa::Space::kSemaphore &&
                                       (has_results || storage.buffer().is_control_input));
  for (const isa::Kind file : {isa::Kind::kVector, isa::Kind::kMask})
    registers_[file].resize(chip.registers[file]);
}

UndefinedTracker::Shadow UndefinedTracker::of(isa::Operand operand) const {
  return operand.kind == isa::Kind::kVector || operand.kind == isa::Kind::kMask
             ? registers_[operand.kind][operand.value]
             : Shadow();
}

void UndefinedTracker::markUndefined(isa::Operand reg, std::span<uint32_t> words) const {
  words.front() |= scalarOf(reg).bits;
  if (const uint32_t* bits = of(reg).bits) {
    for (uint32_t& word : words) word |= *bits++;
  }
}

UndefinedTracker::Shadow UndefinedTracker::filled(uint32_t word, uint32_t site) {
  const Shadow shadow{pool_.take(), site};
  std::fill_n(shadow.bits, pool_.words(), word);
  return shadow;
}

void UndefinedTracker::assign(isa::Operand reg, Shadow shadow) {
  const Shadow old = std::exchange(registers_[reg.kind][reg.value], shadow);
  undefined_registers_ += (shadow.bits ? 1 : 0) - (old.bits ? 1 : 0);
  if (old.bits) pool_.release(old.bits);
}

void UndefinedTracker::deliver(const Instruction& instruction, Shadow shadow) {
  if (shadow.bits && std::memcmp(shadow.bits, zeros_, pool_.words() * sizeof *zeros_) == 0)
    pool_.release(std::exchange(shadow.bits, nullptr));
  const isa::Operand result = instruction.result;
  if (!result)
    return queues_[isa::infoOf(instruction.info().timing).fills][instruction.unit].push_back(
        shadow);
  assign(result, shadow);
}

void UndefinedTracker::deliverScalar(const Instruction& instruction, ScalarShadow shadow) {
  if (instruction.result) {
    const ScalarShadow old = std::exchange(scalar_shadows_[instruction.result.value], shadow);
    undefined_registers_ += (shadow.bits != 0 ? 1 : 0) - (old.bits != 0 ? 1 : 0);
  } else {
    to_scalar_.push_back(shadow);
  }
}

UndefinedTracker::ScalarShadow UndefinedTracker::loadScalar(const Instruction& load) const {
  if (sources_ && sources_->includes(load)) return {~0U, load.site};
  const uint32_t buffer = load.operands[isa::kBuffer].value;
  const int64_t element = core_.elementOf(load);
  if (!core_.memory()[buffer].has(element) || shadows_[buffer].isDefined(element)) return {};
  const uint32_t earlier = shadows_[buffer].siteOf(element);
  return {~0U, earlier == kUnread ? load.site : earlier};
}

UndefinedTracker::ScalarShadow UndefinedTracker::computedScalar(
    const Instruction& instruction) const {
  const isa::Operands& in = instruction.operands;
  if (std::ranges::none_of(in, [&](isa::Operand operand) { return scalarOf(operand).bits != 0; }))
    return {};
  if (instruction.opcode == Opcode::kSSelect) {
    const ScalarShadow condition = scalarOf(in[0]);
    if (!condition.bits) return scalarOf(in[core_.read(in[0]) ? 1 : 2]);
    // With an undefined condition, the bits on which both choices agree are still defined.
    const uint32_t differing = core_.read(in[1]) ^ core_.read(in[2]);
    return {differing | scalarOf(in[1]).bits | scalarOf(in[2]).bits, condition.site};
  }
  const ScalarShadow left = scalarOf(in.front());
  const ScalarShadow right = scalarOf(in.back());
  return {spreadScalar(instruction, {core_.read(in.front()), core_.read(in.back())},
                       {left.bits, right.bits}),
          left.bits ? left.site : right.site};
}

void UndefinedTracker::onScalar(const Instruction& instruction) {
  const isa::Operands& in = instruction.operands;
  switch (instruction.opcode) {
    case Opcode::kSLoad: return deliverScalar(instruction, loadScalar(instruction));
    case Opcode::kSStore: {
      const int64_t element = core_.elementOf(instruction);
      checkAddress(core_.memory()[in[isa::kBuffer].value], element);
      ShadowMemory& shadow = shadows_[in[isa::kBuffer].value];
      const std::optional<uint32_t> site = siteOf(in.back());
      return site ? shadow.undefine(element, element + 1, *site)
                  : shadow.define(element, element + 1);
    }
    case Opcode::kPopScalar:
      // The queue is empty in a launch that runs only the scalar side.
      deliverScalar(instruction, to_scalar_.empty() ? ScalarShadow() : to_scalar_.front());
      if (!to_scalar_.empty()) to_scalar_.pop_front();
      return;
    case Opcode::kSemRead: return deliverScalar(instruction, {});
    default:
      if (instruction.result) deliverScalar(instruction, computedScalar(instruction));
  }
}

/// Nothing was undefined before this tracker existed, so only the lengths of the queues have to be
/// brought up to date.
void UndefinedTracker::catchUp(const Instruction& instruction) {
  if (isa::isLoad(instruction.opcode) || isa::isStore(instruction.opcode) ||
      isa::isLaneAccess(instruction.opcode))
    return;
  isa::isScalarSide(instruction.opcode) ? onScalar(instruction) : onVector(instruction, {});
}

void UndefinedTracker::onVector(const Instruction& instruction, const Inputs& values) {
  const isa::Operands& in = instruction.operands;
  switch (instruction.info().timing) {
    case isa::TimingClass::kLoad: return deliver(instruction, load(instruction));
    case isa::TimingClass::kStore: return store(instruction, values[1]);
    case isa::TimingClass::kTranspose: return feedTranspose(instruction);
    case isa::TimingClass::kMatPush: return push(instruction);
    case isa::TimingClass::kMatMul: return multiply(instruction);
    case isa::TimingClass::kMatLatch:
      return void(mxus_[instruction.unit].current = std::exchange(
                      mxus_[instruction.unit].staged[isa::stagingRegisterOf(instruction)], {}));
    case isa::TimingClass::kToScalar:
      return deliverScalar(instruction, {of(in[0]).bits ? of(in[0]).bits[0] : 0, of(in[0]).site});
    default: break;
  }
  if (instruction.opcode == Opcode::kPopAcc)
    return deliver(instruction, std::exchange(mxus_[instruction.unit].sums[in[0].value], {}));
  if (const isa::Queue popped = isa::queuePoppedBy(instruction.opcode);
      popped != isa::Queue::kNone) {
    std::deque<Shadow>& queue = queues_[popped][instruction.unit];
    deliver(instruction, queue.front());
    return queue.pop_front();
  }
  deliver(instruction, computed(instruction, values));
}

UndefinedTracker::Shadow UndefinedTracker::computed(const Instruction& instruction,
                                                    const Inputs& values) {
  Inputs undefined{zeros_, zeros_, zeros_};
  Shadow result;
  for (size_t i = 0; i < instruction.operands.size(); ++i) {
    const isa::Operand operand = instruction.operands[i];
    if (const std::optional<uint32_t> site = siteOf(operand)) return filled(~0U, *site);
    const Shadow shadow = of(operand);
    if (!shadow.bits) continue;
    undefined[i] = shadow.bits;
    if (result.site == kUnread) result.site = shadow.site;
  }
  if (result.site == kUnread) return result;
  spread(instruction, values, undefined, core_, pool_, result.bits = pool_.take());
  // If several operands are undefined, blame one that is undefined at the result's first undefined
  // word.
  const auto isBlamed = [&](isa::Operand operand) {
    return !of(operand).bits || of(operand).site == result.site;
  };
  if (std::ranges::all_of(instruction.operands, isBlamed)) return result;
  const uint32_t* end = result.bits + pool_.words();
  const uint32_t* first = std::find_if<const uint32_t*>(result.bits, end, std::identity());
  if (first == end) return result;
  const ptrdiff_t word = first - result.bits;
  for (size_t i = 0; i < isa::vectorOperandsOf(instruction.opcode); ++i) {
    const bool is_dropped =
        instruction.opcode == Opcode::kVSelect && i > 0 && values[0][word] == (i == 1 ? 0 : ~0U);
    if (undefined[i][word] != 0 && !is_dropped) result.site = of(instruction.operands[i]).site;
  }
  return result;
}

UndefinedTracker::Shadow UndefinedTracker::load(const Instruction& instruction) {
  const uint32_t buffer = instruction.operands[isa::kBuffer].value;
  const int64_t base = core_.readSigned(instruction.operands[isa::kBase]);
  Shadow shadow;
  const bool is_out_of_bounds = sources_ && sources_->includes(instruction);
  if (const auto first = wholeVregAt(instruction, base, core_.memory()[buffer], chip_.sublanes);
      !is_out_of_bounds && first && shadows_[buffer].isDefined(*first, *first + chip_.sublanes))
    return shadow;
  isa::forEachLine(instruction, [&](int64_t offset, int sublane) {
    if (!core_.memory()[buffer].has(base + offset) || shadows_[buffer].isDefined(base + offset))
      return;
    const uint32_t earlier = shadows_[buffer].siteOf(base + offset);
    if (!shadow.bits) shadow = filled(0, earlier == kUnread ? instruction.site : earlier);
    shadows_[buffer].readLine(base + offset, sublaneOf(shadow.bits, sublane));
  });
  if (!is_out_of_bounds) return shadow;
  if (!shadow.bits) shadow = filled(0, instruction.site);
  isa::forEachLine(instruction, [&](int64_t offset, int sublane) {
    sources_->markOutside(instruction, base + offset, sublaneOf(shadow.bits, sublane));
  });
  return shadow;
}

void UndefinedTracker::store(const Instruction& instruction, const uint32_t* mask) {
  const isa::Operands& in = instruction.operands;
  const uint32_t buffer = in[isa::kBuffer].value;
  const int64_t base = core_.readSigned(in[isa::kBase]);
  const Shadow value = of(in[isa::kStored]);
  const Shadow unsure = mask ? of(in[isa::kStoreMask]) : Shadow();
  if (const auto first = wholeVregAt(instruction, base, core_.memory()[buffer], chip_.sublanes);
      first && !mask && !value.bits)
    return shadows_[buffer].define(*first, *first + chip_.sublanes);
  isa::forEachLine(instruction, [&](int64_t offset, int sublane) {
    checkAddress(core_.memory()[buffer], base + offset);
    const auto line = [&](const uint32_t* words) {
      return words ? sublaneOf(words, sublane) : nullptr;
    };
    shadows_[buffer].writeLine(base + offset, line(value.bits), line(mask), value.site);
    if (unsure.bits)
      shadows_[buffer].writeLine(base + offset, line(unsure.bits), line(unsure.bits), unsure.site);
  });
}

void UndefinedTracker::onLanes(const Instruction& instruction, const LaneAccess& access,
                               UndefinedTracker& holder) {
  ShadowMemory& memory = holder.shadowOf(access.box);
  if (isa::isLaneStore(instruction.opcode)) return storeLanes(instruction, access, memory);
  deliver(instruction, loadLanes(instruction, access, memory));
}

UndefinedTracker::Shadow UndefinedTracker::loadLanes(const Instruction& instruction,
                                                     const LaneAccess& access,
                                                     ShadowMemory& memory) {
  Shadow shadow;
  const auto undefine = [&](int lane, uint32_t site) {
    if (!shadow.bits) shadow = filled(0, site == kUnread ? instruction.site : site);
    shadow.bits[lane] = ~0U;
  };
  for (const LaneRun& run : access.runs) {
    if (!run.is_inside) {
      if (sources_) undefine(run.lane, instruction.site);
      continue;
    }
    uint32_t codes[isa::VectorSubcore::kMostLanes];
    const std::optional<uint32_t> site = memory.read(access.box, run.first, run.count, codes);
    for (int i = 0; site && i < run.count; ++i) {
      if (codes[i] != 0) undefine(run.lane + i, *site);
    }
  }
  const isa::LaneOperands operands = isa::laneOperandsOf(instruction);
  for (const Shadow unsure : {of(operands.mask), of(operands.positions)}) {
    for (int lane = 0; unsure.bits && lane < operands.lanes; ++lane) {
      if (unsure.bits[lane] != 0) undefine(lane, unsure.site);
    }
  }
  return shadow;
}

void UndefinedTracker::storeLanes(const Instruction& instruction, const LaneAccess& access,
                                  ShadowMemory& memory) const {
  const isa::LaneOperands operands = isa::laneOperandsOf(instruction);
  const uint32_t element = isa::lowBits(isa::bitsOf(access.box.buffer().type.format));
  for (const LaneRun& run : access.runs) {
    std::array<uint32_t, isa::VectorSubcore::kMostLanes> codes{};
    std::optional<uint32_t> site;
    for (const auto& [shadow, bits] : {std::pair(of(operands.positions), ~0U),
                                       {of(operands.mask), ~0U},
                                       {of(operands.value), element}}) {
      for (int i = 0; shadow.bits && i < run.count; ++i) {
        codes[i] |= shadow.bits[run.lane + i] & bits;
        if ((shadow.bits[run.lane + i] & bits) != 0) site = shadow.site;
      }
    }
    if (instruction.opcode == Opcode::kVAddToLanes) {
      memory.add(access.box, run.first, run.count, codes.data(), site);
    } else {
      memory.write(access.box, run.first, run.count, codes.data(), site);
    }
  }
}

void UndefinedTracker::feedTranspose(const Instruction& instruction) {
  std::vector<Shadow>& fed = transposing_[instruction.unit];
  Shadow& copy = fed.emplace_back(of(instruction.operands[0]));
  if (const uint32_t* bits = copy.bits) std::copy_n(bits, pool_.words(), copy.bits = pool_.take());
  if (instruction.opcode != Opcode::kVXposeEnd) return;

  std::vector<Vreg> rows;
  rows.reserve(fed.size());
  for (const Shadow& row : fed) rows.push_back(row.bits ? row.bits : zeros_);
  const auto first = std::ranges::find_if(fed, &Shadow::bits);
  for (int number = 0; number < instruction.operands[1].asSigned(); ++number) {
    const Shadow out = first == fed.end() ? Shadow() : Shadow{pool_.take(), first->site};
    if (out.bits) transpose(rows, number, {out.bits, pool_.sublanes()});
    deliver(instruction, out);
  }
  for (const Shadow& row : fed) {
    if (row.bits) pool_.release(row.bits);
  }
  fed.clear();
}

bool UndefinedTracker::scanStrip(Shadow shadow, isa::Format format, int strip,
                                 std::bitset<kLanes>* lanes) {
  if (!shadow.bits) return false;
  const int packing = isa::packingOf(format);
  const uint32_t field = isa::lowBits(isa::bitsOf(format))
                         << (strip % packing * isa::bitsOf(format));
  const uint32_t* line = sublaneOf(shadow.bits, strip / packing);
  uint32_t any = 0;
  for (int lane = 0; lane < kLanes; ++lane) any |= line[lane] & field;
  for (int lane = 0; any && lanes && lane < kLanes; ++lane)
    (*lanes)[lane] = (line[lane] & field) != 0;
  return any != 0;
}

void UndefinedTracker::push(const Instruction& instruction) {
  Weights& weights = mxus_[instruction.unit].staged[isa::stagingRegisterOf(instruction)];
  weights.is_split = isa::isSplitPush(instruction.opcode);
  const int strips = isa::packingOf(instruction.format) * chip_.sublanes;
  for (int half = 0; half < 2; ++half) {
    const Shadow shadow = of(instruction.operands[half]);
    for (int strip = 0; shadow.bits && strip < strips; ++strip) {
      std::bitset<kLanes> lanes;
      if (!scanStrip(shadow, instruction.format, strip, &lanes)) continue;
      weights.site = shadow.site;
      if (isa::isTransposingPush(instruction.opcode)) {
        weights.columns[((weights.is_split ? half * kLanes : 0) + weights.pushed + strip) %
                        weights.columns.size()] = true;
      } else {
        for (int lane = 0; lane < kLanes; ++lane)
          weights.columns[half * kLanes + lane] =
              weights.columns[half * kLanes + lane] || lanes[lane];
      }
    }
  }
  weights.pushed += strips;
}

/// A sum is undefined if anything in its row of the left operand, or in its column of the weights,
/// is undefined.
void UndefinedTracker::multiply(const Instruction& instruction) {
  MxuShadow& mxu = mxus_[instruction.unit];
  const std::array<Shadow, 2> left{of(instruction.operands[0]), of(instruction.operands[1])};
  const int across = chip_.mxu.side / kLanes;
  const bool weights_matter = mxu.current.site != kUnread;
  for (int i = 0; i < isa::productVregs(chip_, instruction.format); ++i) {
    Shadow own;
    Shadow& out = instruction.opcode == Opcode::kMatMulAcc
                      ? mxu.sums[instruction.operands[2].value + i]
                      : own;
    const int tile = i % across;
    for (int sublane = 0;
         (weights_matter || left[0].bits || left[1].bits) && sublane < chip_.sublanes; ++sublane) {
      const auto spoils = [&](int half) {
        return (!mxu.current.is_split || half == tile) &&
               scanStrip(left[half], instruction.format, i / across * chip_.sublanes + sublane);
      };
      const Shadow* row = spoils(0) ? left.data() : nullptr;
      if (!row && spoils(1)) row = &left[1];
      if (!row && !weights_matter) continue;
      if (!out.bits) out = filled(0, row ? row->site : mxu.current.site);
      for (int lane = 0; lane < kLanes; ++lane) {
        if (row || mxu.current.columns[tile * kLanes + lane])
          sublaneOf(out.bits, sublane)[lane] = ~0U;
      }
    }
    if (&out == &own) deliver(instruction, own);
  }
}

void UndefinedTracker::onCopy(const Box& source, UndefinedTracker& receiver, const Box& target,
                              bool adds) {
  if (!adds) return copy(shadowOf(source), source, receiver.shadowOf(target), target);
  forEachRun(source, target, [&](const Index& from, const Index& to, int count) {
    uint32_t codes[kLanes];
    receiver.shadowOf(target).add(target, to, count, codes,
                                  shadowOf(source).read(source, from, count, codes));
  });
}

void UndefinedTracker::undefine(const Box& box, uint32_t site) {
  if (site != kUnread) return shadowOf(box).undefine(box, site);
  box.forEachRange(
      [&](int64_t first, int64_t end) { shadowOf(box).undefine(first, end, kUnread); });
}

std::vector<UndefinedOutput> UndefinedTracker::undefinedOutputs() const {
  std::vector<UndefinedOutput> found;
  for (const isa::Buffer* output : program_.outputs()) {
    const ShadowMemory& shadow = shadows_[output - program_.buffers.data()];
    if (const auto [count, first] = shadow.undefinedElements(); count > 0)
      found.push_back({output, count, unflatten(first, output->type.shape), shadow.siteOf(first)});
  }
  return found;
}

}  // namespace tpusim::sim
