// The part of `Core` that starts copies and sends signals.
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

#include "isa/error.h"
#include "sim/core/core.h"
#include "sim/memory/copy.h"

namespace tpusim::sim {
namespace {

using isa::Instruction;
using isa::Operand;

bool isInHbm(const Box& box) { return box.storage->buffer().space == isa::Space::kHbm; }
int64_t hbmPiecesOf(const Box& box) { return isInHbm(box) && !box.isEmpty() ? box.pieces() : 0; }
int64_t bytesOf(const Box& box) {
  return ceilDiv(product(box.size) * isa::bitsOf(box.buffer().type.format), 8);
}

}  // namespace

Core& Core::peerAt(Operand device_operand, Operand core_operand) {
  if (!device_operand) return *this;
  for (const Operand operand : {device_operand, core_operand})
    data_.steers(*current_, operand, "which core to send to");
  const int device = scalars_.readSigned(device_operand);
  const int core = scalars_.readSigned(core_operand);
  if (device < 0 || device >= commons_.devices) {
    fail(ErrorKind::kFault,
         "out of bounds: device {} does not exist. The launch has {}, with logical ids from 0",
         device, commons_.devices);
  }
  if (core < 0 || core >= program_.cores) {
    fail(ErrorKind::kFault,
         "out of bounds: core {} does not exist. The kernel runs on {} of each device", core,
         program_.cores);
  }
  return *commons_.cores[device * program_.cores + core];
}

HeldBox Core::boxIn(const Core& core, const isa::BoxOperands& operands) const {
  const bool is_shared = program_.buffers[operands.buffer].space == isa::Space::kHbm;
  const int holder = core.number_ - (is_shared ? core.id_.core : 0);
  return {scalars_.boxOf(operands, commons_.cores[holder]->memory_), holder};
}

void Core::checkSteering(const isa::DmaOperands& dma, bool is_empty) {
  for (const isa::BoxOperands& box : {dma.source, dma.target}) {
    for (size_t i = 0; i < box.bounds.size(); i += 2) {
      data_.steers(*current_, box.bounds[i + 1], "the size of a copy");
      if (!is_empty) data_.steers(*current_, box.bounds[i], "the address of a copy");
    }
  }
  for (const Operand index : {dma.semaphore_index, dma.sent_index})
    data_.steers(*current_, index, "the semaphore of a copy");
}

void Core::fitToBuffers(HeldBox& source, HeldBox& target) {
  Box& from = source.box;
  Box& to = target.box;
  DataChecker& receiver = commons_.cores[target.core]->data_;
  const auto outOfBounds = [](const Box& box) {
    fail(ErrorKind::kFault, "out of bounds: a DMA names {}", box.str());
  };
  if (!from.inBounds() && (program_.checks_bounds || !program_.blocks[block_].in_body ||
                           *std::ranges::min_element(from.size) < 0))
    outOfBounds(from);
  if (!to.inBounds()) outOfBounds(to);
  if (!from.inBounds()) {
    // With the chip's checks off, this is a load like any other.
    receiver.onStrayCopy(*current_, from, to);
    cutToSource(from, to);
    if (from.isEmpty()) return;
  }
  const Box named = to;
  if (!cutPadding(from, to))
    fail(ErrorKind::kFault, "out of bounds: a DMA names {} and {}", from.str(), to.str());
  // What came out of the source's padding is garbage.
  if (named.size != to.size && to.buffer().space == isa::Space::kVmem) receiver.forget(named);
}

std::pair<Flag, int64_t*> Core::flagOf(Core& owner, Operand buffer, Operand index, int64_t amount) {
  Storage& storage = owner.memory_[buffer.value];
  const int64_t position = scalars_.readSigned(index);
  checkAddress(storage, position);
  Semaphore& semaphore = storage.semaphore(position);
  semaphore.raised_by = current_;
  semaphore.raised_on = this;
  int64_t* count = &semaphore.count();
  return {{owner.id_, amount, semaphore.handle == 0 ? count : nullptr, semaphore.handle}, count};
}

void Core::send(const Core& receiver, Message message) {
  Transfer& transfer = message.transfer;
  transfer.from = id_;
  transfer.to = receiver.id_;
  transfer.instruction = current_;
  transfer.start = clock_.now();
  if (receiver.id_.chip != id_.chip)
    transfer.route = commons_.topology.route(id_.chip, receiver.id_.chip);
  for (const std::optional<Flag>* flag : {&message.on_sent, &message.on_landed}) {
    if (*flag && (*flag)->count) ++commons_.raises_due;
  }
  commons_.send(std::move(message));
}

void Core::signal(const Instruction& instruction) {
  const isa::Operands& in = instruction.operands;
  Core& receiver = instruction.opcode == isa::Opcode::kSignal ? *this : peerAt(in[3], in[4]);
  data_.steers(instruction, in[1], "the semaphore of a signal");
  data_.steers(instruction, in[2], "the amount of a signal");
  const auto [flag, count] = flagOf(receiver, in[0], in[1], scalars_.readSigned(in[2]));
  if (commons_.races) commons_.races->signalled(number_, receiver.number_, count, flag.amount);
  if (&receiver == this) {
    *count += flag.amount;
  } else {
    send(receiver, {.is_signal = true, .on_landed = flag});
  }
}

void Core::checkRoute(const Core& receiver, const Box& target) {
  const isa::Topology& topology = commons_.topology;
  const int chip = receiver.id_.chip;
  const auto warn = [&](const char* code, const std::string& message) {
    commons_.warn({code, fmt::format("chip {} copies to chip {}, {}", id_.chip, chip, message),
                   program_.sites[current_->site].location()});
  };
  if (topology.sliceOf(chip) != topology.sliceOf(id_.chip)) {
    warn("no-such-route",
         "which is in another slice. A real kernel reaches only its own; this is timed over DCN");
  } else if (commons_.chip.ici.power_of_two_offsets) {
    const Index offset = topology.offsetBetween(id_.chip, chip);
    const auto isReachable = [](int64_t steps) {
      return std::popcount(static_cast<uint64_t>(std::abs(steps))) <= 1;
    };
    if (!std::ranges::all_of(offset, isReachable)) {
      warn("no-such-route",
           fmt::format("at offset ({}). {} is documented to route only to offsets that are powers "
                       "of two",
                       fmt::join(offset, ", "), commons_.chip.name));
    }
  }
  if (commons_.races && !isInHbm(target) && !commons_.races->knowsOf(number_, receiver.number_)) {
    warn("peer-may-not-have-started",
         fmt::format("with no signal from core {} there. On a TPU its previous kernel may still be "
                     "using that memory: meet it at the barrier first",
                     receiver.id_.core));
  }
}

/// The pipeline promises nothing of an output's slot once it has left, nor of the part of an
/// input's slot that an edge block does not fill.
void Core::trackCopy(const HeldBox& source, const HeldBox& target) {
  const auto slotOf = [](const Box& box) {
    Box slot{box.storage, Index(box.start.size(), 0), box.storage->buffer().type.shape};
    std::tie(slot.start[0], slot.size[0]) = std::pair(box.start[0], box.size[0]);
    return slot;
  };
  const auto isWindow = [&](const HeldBox& memory) {
    return !program_.blocks[block_].in_body && memory.core == number_ && !isInHbm(memory.box) &&
           !memory.box.start.empty();
  };
  if (isWindow(target) && slotOf(target.box).size != target.box.size)
    data_.forget(slotOf(target.box));
  commons_.cores[source.core]->data_.onCopy(source.box, commons_.cores[target.core]->data_,
                                            target.box);
  if (isWindow(source)) data_.forget(slotOf(source.box));
}

void Core::moveData(const Box& source, const Box& target, uint32_t site) {
  data_.onCopy(source, data_, target);
  copy(source, target, site);
}

/// A result leaves its window only when the launch ends, as another core may yet copy into it.
void Core::copyInPlace(const Box& source, const Box& target, const isa::DmaOperands& dma) {
  scalars_.semaphore(dma.semaphore, dma.semaphore_index) += bytesOf(source);
  if (isInHbm(target)) {
    deferred_.emplace_back(source, target, current_->site);
  } else {
    moveData(source, target, current_->site);
  }
}

/// The data moves at once, even into a core whose clock is elsewhere. The simulator runs whatever
/// happens before a copy before it, so a kernel that has no race cannot tell.
void Core::startDma(const Instruction& instruction) {
  const isa::DmaOperands dma = isa::dmaOperandsOf(program_, instruction);
  Core& receiver = peerAt(dma.device, dma.core);
  CopyEnd source{boxIn(*this, dma.source), nullptr, number_};
  CopyEnd target{boxIn(receiver, dma.target), nullptr, receiver.number_};
  Box& from = source.memory.box;
  Box& to = target.memory.box;
  checkSteering(dma, from.isEmpty());
  if (product(from.size) != product(to.size)) {
    fail(ErrorKind::kFault, "DMA source and target shape mismatch: {} and {}", from.str(),
         to.str());
  }

  if (!program_.blocks[block_].in_body && !dma.device && program_.cores == 1 &&
      (from.buffer().in_vmem || to.buffer().in_vmem)) {
    fitToBuffers(source.memory, target.memory);
    return copyInPlace(from, to, dma);
  }

  Message message{.transfer = {.source = &from.storage->buffer(),
                               .target = &to.storage->buffer(),
                               .reads_hbm = isInHbm(from) && !from.storage->buffer().on_host,
                               .writes_hbm = isInHbm(to) && !to.storage->buffer().on_host,
                               .crosses_to_host =
                                   from.storage->buffer().on_host || to.storage->buffer().on_host,
                               .bytes = bytesOf(from),
                               .pieces = hbmPiecesOf(from) + hbmPiecesOf(to)}};
  const auto raises = [&](CopyEnd& end, Core& owner, Operand buffer, Operand index) {
    end.is_whole = program_.buffers[buffer.value].regular;
    end.amount = end.is_whole ? 1 : message.transfer.bytes;
    const auto [flag, count] = flagOf(owner, buffer, index, end.amount);
    end.semaphore = count;
    return flag;
  };
  message.on_landed = raises(target, receiver, dma.semaphore, dma.semaphore_index);
  if (dma.sent_semaphore)
    message.on_sent = raises(source, *this, dma.sent_semaphore, dma.sent_index);

  // A copy of nothing touches no memory, wherever it points.
  if (!from.isEmpty()) fitToBuffers(source.memory, target.memory);
  if (&receiver != this) checkRoute(receiver, to);
  if (commons_.races) commons_.races->started(number_, source, target, instruction);
  if (!from.isEmpty()) trackCopy(source.memory, target.memory);
  InHalves in_halves;
  if (vectors_) in_halves = std::bind_front(&ProductQueue::inHalves, &vectors_->products());
  copy(from, to, instruction.site, in_halves);
  send(receiver, std::move(message));
}

}  // namespace tpusim::sim
