#include "sim/core/dispatcher.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "sim/core/log.h"

namespace tpusim::sim {
namespace {

bool isInHbm(const Box& box) { return box.storage->buffer().space == isa::Space::kHbm; }

int64_t bytesOf(const Box& box) {
  return ceilDiv(product(box.size) * isa::bitsOf(box.buffer().type.format), 8);
}

Transfer transferBetween(const Box& from, const Box& to) {
  const isa::Buffer& source = from.storage->buffer();
  const isa::Buffer& target = to.storage->buffer();
  Transfer transfer{.source = &source,
                    .target = &target,
                    .reads_hbm = isInHbm(from) && !source.on_host,
                    .writes_hbm = isInHbm(to) && !target.on_host,
                    .crosses_to_host = source.on_host || target.on_host,
                    .bytes = bytesOf(from)};
  for (const Box* box : {&from, &to}) {
    if (!isInHbm(*box) || box->isEmpty()) continue;
    const Box::Pieces pieces = box->pieces();
    transfer.pieces += pieces.count;
    transfer.stride_ratio = std::max(transfer.stride_ratio, pieces.stride_ratio);
  }
  return transfer;
}

/// One of `owner`'s semaphores, which `sender` is about to raise.
Semaphore& semaphoreToRaise(Core& sender, Core& owner, SemaphoreAddress address) {
  Semaphore& semaphore = owner.state().semaphore(address.buffer, address.index);
  semaphore.raised_by = sender.state().current;
  semaphore.raised_on = sender.position().number;
  return semaphore;
}

SemaphoreUpdate updateOf(const Core& owner, Semaphore& semaphore, int64_t amount) {
  return {owner.position().id, amount, semaphore.handle == 0 ? &semaphore.count() : nullptr,
          semaphore.handle};
}

/// The whole slot of a pipeline window that a box lies in.
Box slotOf(const Box& box) {
  Box slot{box.storage, Index(box.start.size(), 0), box.storage->buffer().type.shape};
  slot.start[0] = box.start[0];
  slot.size[0] = box.size[0];
  return slot;
}

}  // namespace

HeldBox Dispatcher::boxIn(const Core& core, const Region& region) const {
  const isa::Program& program = context_.program;
  const isa::Buffer& buffer = program.buffers[isa::baseOf(program, region.buffer)];
  const int own = core.position().id.core;
  const int holder = core.position().number - own + program.holderOf(buffer, own);
  return {cores_[holder]->state().boxOf(region), holder};
}

void Dispatcher::dispatch(Core& sender, const CopyRequest& request) {
  if (request.rows) return dispatchRows(sender, request, *request.rows);
  Core& receiver = *cores_[request.receiver];
  CopyEnd source{boxIn(sender, request.source), nullptr, sender.position().number};
  CopyEnd target{boxIn(receiver, request.target), nullptr, request.receiver};
  const Box& from = source.memory.box;
  const Box& to = target.memory.box;
  if (product(from.size) != product(to.size)) {
    fail(ErrorKind::kFault, "DMA source and target shape mismatch: {} and {}", from.str(),
         to.str());
  }

  const bool has_one_tensor_core =
      context_.program.cores == 1 || context_.program.isForSparseCores();
  if (request.is_automatic && !request.is_remote && has_one_tensor_core &&
      (from.buffer().in_vmem || to.buffer().in_vmem)) {
    fitToBuffers(sender, request.is_automatic, source.memory, target.memory);
    return copyInPlace(sender, request, from, to);
  }

  Message message{.transfer = transferBetween(from, to)};
  const auto raises = [&](CopyEnd& end, Core& owner, SemaphoreAddress address) {
    Semaphore& semaphore = semaphoreToRaise(sender, owner, address);
    end.semaphore = &semaphore.count();
    end.is_whole = context_.program.buffers[address.buffer].regular;
    end.amount = end.is_whole ? 1 : message.transfer.bytes;
    return updateOf(owner, semaphore, end.amount);
  };
  message.on_landed = raises(target, receiver, request.landed);
  if (request.sent) message.on_sent = raises(source, sender, *request.sent);

  // An empty copy touches no memory, so it is not checked for bounds.
  if (!from.isEmpty()) fitToBuffers(sender, request.is_automatic, source.memory, target.memory);
  if (&receiver != &sender) checkRoute(sender, receiver, to);
  if (context_.races)
    context_.races->started(sender.position().number, source, target, *sender.state().current);
  if (!from.isEmpty()) moveData(sender, request.is_automatic, source.memory, target.memory);
  const int64_t start = issueOf(sender, message.transfer.bytes);
  send(sender, receiver, std::move(message), request.named_chip, start);
}

void Dispatcher::dispatchRows(Core& sender, const CopyRequest& request, const StreamRows& rows) {
  const int number = sender.position().number;
  const isa::Instruction& instruction = *sender.state().current;
  const HeldBox sources = boxIn(sender, request.source);
  const HeldBox targets = boxIn(sender, request.target);
  const auto rowOf = [](HeldBox all, size_t axis, int64_t row) {
    all.box.start[axis] += row;
    all.box.size[axis] = 1;
    return all;
  };
  const Box& own = rows.scatters ? sources.box : targets.box;
  const Box& indexed = rows.scatters ? targets.box : sources.box;
  const int64_t own_rows = own.size[rows.scatters ? rows.source_axis : rows.target_axis];
  const int64_t indexed_rows = indexed.size[rows.scatters ? rows.target_axis : rows.source_axis];
  const Box first_source = rowOf(sources, rows.source_axis, 0).box;
  const Box first_target = rowOf(targets, rows.target_axis, 0).box;
  if (own_rows != std::ssize(rows.numbers) ||
      product(first_source.size) != product(first_target.size)) {
    fail(ErrorKind::kFault, "DMA source and target shape mismatch: {} rows of {}, and {}",
         rows.numbers.size(), indexed.str(), own.str());
  }

  Semaphore& semaphore = semaphoreToRaise(sender, sender, request.landed);
  const int64_t row_bytes = bytesOf(first_source);
  const StreamPart part{++streams_, instruction.format != isa::Format::kNone};
  int64_t moved = 0;
  for (int64_t row = 0; row < own_rows; ++row) {
    const std::optional<int32_t> named = rows.numbers[row];
    if (!named) continue;
    if ((*named < 0 || *named >= indexed_rows) &&
        (context_.program.checks_bounds || rows.scatters)) {
      fail(ErrorKind::kFault, "out of bounds: index {} of a {} is {}, and {} has {} rows", row,
           rows.scatters ? "scatter" : "gather", *named, indexed.str(), indexed_rows);
    }
    CopyEnd source{rowOf(sources, rows.source_axis, rows.scatters ? row : *named), nullptr, number};
    CopyEnd target{rowOf(targets, rows.target_axis, rows.scatters ? *named : row),
                   &semaphore.count(), number, row_bytes};
    ++moved;
    if (row_bytes > 0) fitToBuffers(sender, /*is_automatic=*/false, source.memory, target.memory);
    if (context_.races) context_.races->started(number, source, target, instruction, part);
    cores_[target.memory.core]->receive({source.memory.box,
                                         cores_[source.memory.core]->checker(),
                                         instruction.site,
                                         {},
                                         instruction.format},
                                        target.memory.box);
  }

  // The rows that were left out count as having arrived.
  if (context_.races && moved < own_rows)
    context_.races->signalled(number, number, &semaphore.count(), (own_rows - moved) * row_bytes);
  Message message{.transfer = transferBetween(first_source, first_target),
                  .on_landed = updateOf(sender, semaphore, bytesOf(own))};
  message.transfer.bytes = moved * row_bytes;
  const int64_t start =
      issueOf(sender, moved * roundUp(row_bytes, context_.chip.sparse_core.granule_bytes));
  send(sender, sender, std::move(message), std::nullopt, start);
}

int64_t Dispatcher::issueOf(const Core& sender, int64_t bytes) {
  if (!context_.program.isVectorSubcore(sender.position().id.core)) return sender.now();
  const auto& sparse = context_.chip.sparse_core;
  int64_t& until = issued_until_[sender.position().number];
  until =
      std::max(until, sender.now()) +
      std::llround(static_cast<double>(roundUp(bytes, sparse.granule_bytes)) / sparse.stream_rate);
  return until;
}

void Dispatcher::dispatch(Core& sender, const SignalRequest& request) {
  Core& receiver = *cores_[request.receiver];
  Semaphore& semaphore = semaphoreToRaise(sender, receiver, request.semaphore);
  if (context_.races) {
    context_.races->signalled(sender.position().number, request.receiver, &semaphore.count(),
                              request.amount);
  }
  const int chip = sender.position().id.chip;
  if (&receiver == &sender && request.named_chip.value_or(chip) == chip) {
    semaphore.count() += request.amount;
  } else {
    send(sender, receiver,
         {.is_signal = true, .on_landed = updateOf(receiver, semaphore, request.amount)},
         request.named_chip, sender.now());
  }
}

void Dispatcher::dispatch(Core& sender, const FetchAndAddRequest& request) {
  Core& receiver = *cores_[request.receiver];
  Storage& storage = receiver.state().memory[request.buffer];
  checkAddress(storage, request.index);
  const Shape& shape = storage.buffer().type.shape;
  const Box element{&storage, unflatten(request.index, shape), Shape(shape.size(), 1)};
  Storage& old = sender.state().memory[request.old];
  const Shape& whole = old.buffer().type.shape;
  sender.receive({element, receiver.checker(), sender.state().current->site},
                 {&old, Index(whole.size(), 0), whole});
  storage.word(request.index) += request.amount;
}

void Dispatcher::dispatch(Core& sender, const PrintRequest& request) const {
  const Box box = boxIn(sender, request.region).box;
  if (!box.inBounds()) fail(ErrorKind::kFault, "out of bounds: a print names {}", box.str());
  fmt::print(stderr, "{}\n",
             logText(context_.program.sites[sender.state().current->site].what, box));
}

void Dispatcher::finish() {
  for (const auto& [core, source, target, site] : deferred_)
    core->receive({source, core->checker(), site}, target);
}

void Dispatcher::fitToBuffers(Core& sender, bool is_automatic, HeldBox& source,
                              HeldBox& target) const {
  Box& from = source.box;
  Box& to = target.box;
  DataChecker& target_checker = cores_[target.core]->checker();
  const auto outOfBounds = [](const Box& box) {
    fail(ErrorKind::kFault, "out of bounds: a DMA names {}", box.str());
  };
  if (!from.inBounds() &&
      (context_.program.checks_bounds || is_automatic || *std::ranges::min_element(from.size) < 0))
    outOfBounds(from);
  if (!to.inBounds()) outOfBounds(to);
  if (!from.inBounds()) {
    // With the chip's bounds checks off, the source counts as a load out of bounds.
    target_checker.onCopyOutOfBounds(*sender.state().current, from, to);
    cutToSource(from, to);
    if (from.isEmpty()) return;
  }
  const Box named = to;
  if (!cutPadding(from, to))
    fail(ErrorKind::kFault, "out of bounds: a DMA names {} and {}", from.str(), to.str());
  // What came out of the source's padding is garbage.
  if (named.size != to.size && to.buffer().space == isa::Space::kVmem) target_checker.forget(named);
}

/// An output whose window is the whole array is written back only when the launch ends, because
/// another core may still copy into it.
void Dispatcher::copyInPlace(Core& core, const CopyRequest& request, const Box& source,
                             const Box& target) {
  core.state().semaphore(request.landed.buffer, request.landed.index).count() += bytesOf(source);
  const uint32_t site = core.state().current->site;
  if (isInHbm(target) && target.size == target.buffer().type.shape) {
    deferred_.push_back({&core, source, target, site});
  } else {
    core.receive({source, core.checker(), site}, target);
  }
}

void Dispatcher::checkRoute(Core& sender, const Core& receiver, const Box& target) {
  const isa::Topology& topology = context_.topology;
  const int from = sender.position().id.chip;
  const int to = receiver.position().id.chip;
  const auto warn = [&](const char* code, const std::string& message) {
    context_.warn({code, fmt::format("chip {} copies to chip {}, {}", from, to, message),
                   context_.program.sites[sender.state().current->site].location()});
  };
  if (topology.sliceOf(to) != topology.sliceOf(from)) {
    warn("no-such-route",
         "which is in another slice. A real kernel reaches only its own; this is timed over DCN");
  } else if (context_.chip.ici.power_of_two_offsets) {
    const Index offset = topology.offsetBetween(from, to);
    const auto isReachable = [](int64_t steps) {
      return std::popcount(static_cast<uint64_t>(std::abs(steps))) <= 1;
    };
    if (!std::ranges::all_of(offset, isReachable)) {
      warn("no-such-route",
           fmt::format("at offset ({}). {} is documented to route only to offsets that are powers "
                       "of two",
                       fmt::join(offset, ", "), context_.chip.name));
    }
  }
  // The memory of an operand or a result is XLA's, so no earlier kernel can still be using it.
  const isa::Role role = target.buffer().role;
  const bool is_operand =
      isInHbm(target) || (context_.program.isForSparseCores() &&
                          (role == isa::Role::kInput || role == isa::Role::kOutput));
  if (context_.races && !is_operand &&
      !context_.races->knowsOf(sender.position().number, receiver.position().number)) {
    warn("peer-may-not-have-started",
         fmt::format("with no signal from core {} there. On a TPU its previous kernel may still be "
                     "using that memory: meet it at the barrier first",
                     receiver.position().id.core));
  }
}

/// Moves the data, and marks as undefined what the pipeline does not guarantee: an output's slot
/// after it has been written back, and the part of an input's slot that an edge block does not
/// fill.
void Dispatcher::moveData(Core& sender, bool is_automatic, const HeldBox& source,
                          const HeldBox& target) const {
  const auto isWindow = [&](const HeldBox& memory) {
    return is_automatic && memory.core == sender.position().number && !isInHbm(memory.box) &&
           !memory.box.start.empty();
  };
  if (isWindow(target) && slotOf(target.box).size != target.box.size)
    sender.checker().forget(slotOf(target.box));
  cores_[target.core]->receive(
      {source.box, cores_[source.core]->checker(), sender.state().current->site, sender.helpers()},
      target.box);
  if (isWindow(source)) sender.checker().forget(slotOf(source.box));
}

void Dispatcher::send(Core& sender, const Core& receiver, Message message,
                      std::optional<int> named_chip, int64_t start) {
  Transfer& transfer = message.transfer;
  transfer.from = sender.position().id;
  transfer.to = receiver.position().id;
  transfer.instruction = sender.state().current;
  transfer.start = start;
  if (const int target = named_chip.value_or(transfer.to.chip); target != transfer.from.chip)
    transfer.route = context_.topology.route(transfer.from.chip, target);
  for (const std::optional<SemaphoreUpdate>* update : {&message.on_sent, &message.on_landed}) {
    if (*update && (*update)->count) ++raises_due_;
  }
  if (context_.inspector && !message.is_signal) context_.inspector->copyStarted(transfer);
  context_.send(std::move(message));
}

}  // namespace tpusim::sim
