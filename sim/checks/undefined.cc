#include "sim/checks/undefined.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "sim/checks/taint.h"
#include "sim/simd/simd.h"

namespace tpusim::sim {

using isa::Instruction;
using isa::kLanes;
using isa::Opcode;

UndefinedTracker::UndefinedTracker(const isa::Program& program, const isa::Generation& chip,
                                   const std::vector<Storage>& memory, const ScalarUnit& scalars)
    : program_(program),
      chip_(chip),
      memory_(memory),
      scalars_(scalars),
      pool_(chip.sublanes),
      zeros_(filled(0, kUnread).bits),
      scalar_sites_(chip.registers[isa::Kind::kScalar]),
      mxus_(chip.mxu.count, {.sums = std::vector<Shadow>(isa::accumulatorVregs(chip))}) {
  for (const Storage& storage : memory) shadows_.emplace_back(storage);
  for (const isa::Kind file : {isa::Kind::kVector, isa::Kind::kMask})
    registers_[file].resize(chip.registers[file]);
}

UndefinedTracker::Shadow UndefinedTracker::of(isa::Operand operand) const {
  return operand.kind == isa::Kind::kVector || operand.kind == isa::Kind::kMask
             ? registers_[operand.kind][operand.value]
             : Shadow();
}

UndefinedTracker::Shadow UndefinedTracker::filled(uint32_t word, uint32_t site) {
  const Shadow shadow{pool_.take(), site};
  std::fill_n(shadow.bits, pool_.words(), word);
  return shadow;
}

void UndefinedTracker::deliver(const Instruction& instruction, Shadow shadow) {
  if (shadow.bits && std::memcmp(shadow.bits, zeros_, pool_.words() * sizeof *zeros_) == 0)
    pool_.release(std::exchange(shadow.bits, nullptr));
  const isa::Operand result = instruction.result;
  if (!result)
    return queues_[isa::infoOf(instruction.info().timing).fills][instruction.unit].push_back(
        shadow);
  const Shadow old = std::exchange(registers_[result.kind][result.value], shadow);
  if (old.bits) pool_.release(old.bits);
}

void UndefinedTracker::deliverScalar(const Instruction& instruction, std::optional<uint32_t> site) {
  instruction.result ? void(scalar_sites_[instruction.result.value] = site)
                     : to_scalar_.push_back(site);
}

void UndefinedTracker::onScalar(const Instruction& instruction) {
  const isa::Operands& in = instruction.operands;
  const auto siteOf = [&](isa::Operand operand) {
    return operand.kind == isa::Kind::kScalar ? scalar_sites_[operand.value] : std::nullopt;
  };
  std::optional<uint32_t> site;
  if (isa::isLoad(instruction.opcode) || isa::isStore(instruction.opcode)) {
    ShadowMemory& shadow = shadows_[in[isa::kBuffer].value];
    const int64_t element = scalars_.elementOf(instruction);
    if (!instruction.result)
      return siteOf(in.back()) ? shadow.undefine(element, element + 1, *siteOf(in.back()))
                               : shadow.define(element, element + 1);
    if (!shadow.isDefined(element))
      site = shadow.siteOf(element) == kUnread ? instruction.site : shadow.siteOf(element);
  } else if (instruction.opcode == Opcode::kSSelect) {
    site = siteOf(in[0]) ? siteOf(in[0]) : siteOf(in[scalars_.read(in[0]) ? 1 : 2]);
  } else if (instruction.opcode == Opcode::kPopScalar) {
    site = to_scalar_.front();
    to_scalar_.pop_front();
  } else {
    for (const isa::Operand operand : in) site = site ? site : siteOf(operand);
  }
  if (instruction.result) deliverScalar(instruction, site);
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
      return deliverScalar(instruction, of(in[0]).bits && of(in[0]).bits[0]
                                            ? std::optional(of(in[0]).site)
                                            : std::nullopt);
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
    if (operand.kind == isa::Kind::kScalar && scalar_sites_[operand.value])
      return filled(~0U, *scalar_sites_[operand.value]);
    const Shadow shadow = of(operand);
    if (!shadow.bits) continue;
    undefined[i] = shadow.bits;
    result.site = result.site == kUnread || shadow.bits[0]
                      ? shadow.site
                      : result.site;  // Padding is seldom first.
  }
  if (result.site == kUnread) return result;
  spread(instruction, values, undefined, scalars_, pool_, result.bits = pool_.take());
  return result;
}

UndefinedTracker::Shadow UndefinedTracker::load(const Instruction& instruction) {
  const uint32_t buffer = instruction.operands[isa::kBuffer].value;
  const int64_t base = scalars_.readSigned(instruction.operands[isa::kBase]);
  Shadow shadow;
  if (const auto first = wholeVregAt(instruction, base, memory_[buffer], chip_.sublanes);
      first && shadows_[buffer].isDefined(*first, *first + chip_.sublanes))
    return shadow;
  isa::forEachLine(instruction, [&](int64_t offset, int sublane) {
    checkAddress(memory_[buffer], base + offset);
    if (shadows_[buffer].isDefined(base + offset)) return;
    const uint32_t earlier = shadows_[buffer].siteOf(base + offset);
    if (!shadow.bits) shadow = filled(0, earlier == kUnread ? instruction.site : earlier);
    shadows_[buffer].readLine(base + offset, sublaneOf(shadow.bits, sublane));
  });
  return shadow;
}

void UndefinedTracker::store(const Instruction& instruction, const uint32_t* mask) {
  const isa::Operands& in = instruction.operands;
  const uint32_t buffer = in[isa::kBuffer].value;
  const int64_t base = scalars_.readSigned(in[isa::kBase]);
  const Shadow value = of(in[isa::kStored]);
  const Shadow unsure = mask ? of(in[isa::kStoreMask]) : Shadow();
  if (const auto first = wholeVregAt(instruction, base, memory_[buffer], chip_.sublanes);
      first && !mask && !value.bits)
    return shadows_[buffer].define(*first, *first + chip_.sublanes);
  isa::forEachLine(instruction, [&](int64_t offset, int sublane) {
    checkAddress(memory_[buffer], base + offset);
    const auto line = [&](const uint32_t* words) {
      return words ? sublaneOf(words, sublane) : nullptr;
    };
    shadows_[buffer].writeLine(base + offset, line(value.bits), line(mask), value.site);
    if (unsure.bits)
      shadows_[buffer].writeLine(base + offset, line(unsure.bits), line(unsure.bits), unsure.site);
  });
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

/// A sum is undefined if its row of the left operand, or its column of the weights, has anything
/// that is.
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

void UndefinedTracker::onCopy(const Box& source, UndefinedTracker& receiver, const Box& target) {
  copy(shadowOf(source), source, receiver.shadowOf(target), target);
}

void UndefinedTracker::forget(const Box& box) {
  box.forEachRange(
      [&](int64_t first, int64_t end) { shadowOf(box).undefine(first, end, kUnread); });
}

std::vector<Warning> UndefinedTracker::warnings() const {
  std::vector<Warning> found;
  for (const isa::Buffer* output : program_.outputs()) {
    const ShadowMemory& shadow = shadows_[output - program_.buffers.data()];
    const auto [count, first] = shadow.undefinedElements();
    if (count == 0) continue;
    const bool was_read = shadow.siteOf(first) != kUnread;
    found.push_back(
        {"undefined-output",
         fmt::format("{} of the {} elements of out{} are undefined, the first at [{}]. {}", count,
                     product(output->type.shape), output->output,
                     fmt::join(unflatten(first, output->type.shape), ", "),
                     was_read ? "This line read memory that nothing had written: scratch and "
                                "output blocks start undefined, "
                                "as does the part of a block beyond its array"
                              : "The kernel never stored them"),
         program_.sites[was_read ? shadow.siteOf(first) : 0].location()});
  }
  return found;
}

}  // namespace tpusim::sim
