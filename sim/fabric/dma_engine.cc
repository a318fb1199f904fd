#include "sim/fabric/dma_engine.h"

#include <algorithm>
#include <cmath>

namespace tpusim::sim {
namespace {

/// The share of HBM's bandwidth that copies within the chip always keep, even if a device file's
/// links could use all of it.
constexpr double kLeastHbmShare = 0.1;

Path pathOf(const Transfer& transfer) {
  if (!transfer.route.empty()) return transfer.route.front().isDcn() ? Path::kDcn : Path::kIci;
  if (transfer.crosses_to_host) return Path::kHost;
  if (transfer.writes_hbm) return Path::kHbmWrite;
  return transfer.reads_hbm ? Path::kHbmRead : Path::kOnChip;
}

std::tuple<int64_t, CoreId, uint64_t> keyOf(const Message& message) {
  return {message.due, message.transfer.from, message.sequence};
}

/// The latency of a copy within the chip.
int64_t latencyOf(const Transfer& transfer, const isa::Generation& chip) {
  const auto& dma = chip.dma;
  const double size = std::min(static_cast<double>(transfer.bytes) / dma.ramp_bytes, 1.0);
  if (transfer.writes_hbm) return dma.write_latency + std::llround(size * dma.write_ramp);
  return dma.latency + (transfer.reads_hbm ? std::llround(size * dma.read_ramp) : 0);
}

/// The time that HBM loses between the pieces of a copy, expressed as the bytes that it could have
/// moved.
double piecesInBytes(const Transfer& transfer, const isa::Generation& chip) {
  if (transfer.pieces <= 1) return 0;
  const auto pieces = static_cast<double>(transfer.pieces);
  const double size = static_cast<double>(transfer.bytes) / pieces / chip.dma.free_piece_bytes;
  // Pieces were measured to cost nothing at a stride ratio of 2, and in full from 8 on. The rise
  // in between is assumed.
  const double spread = std::clamp((std::log2(transfer.stride_ratio) - 1) / 2, 0.0, 1.0);
  return (pieces - 1) * spread * std::max(1 - size, 0.0) * chip.dma.cycles_per_piece *
         chip.dma.read_rate;
}

}  // namespace

DmaEngine::DmaEngine(const sc_core::sc_module_name& name, int number, const isa::Generation& chip,
                     const Hooks& hooks)
    : sc_module(name),
      to_network("to_network"),
      from_network("from_network"),
      number_(number),
      chip_(chip),
      hooks_(hooks) {
  to_network.register_nb_transport_bw(this, &DmaEngine::onOutgoing);
  from_network.register_nb_transport_fw(this, &DmaEngine::onIncoming);
  SC_METHOD(advance);
  sensitive << next_;
  dont_initialize();
}

void DmaEngine::start(Message& message) {
  Transfer& transfer = message.transfer;
  const bool stays = transfer.route.empty();
  transfer.path = pathOf(transfer);
  message.work = static_cast<double>(transfer.bytes);
  if (message.is_signal) {
    message.due = transfer.start + chip_.ici.signal_latency;
    message.has_crossed = stays;
  } else if (stays) {
    message.due = transfer.start + latencyOf(transfer, chip_);
    if (!transfer.crosses_to_host) message.work += piecesInBytes(transfer, chip_);
    if (transfer.path == Path::kHbmRead) message.pause_left = chip_.dma.read_pause;
    if (transfer.reads_hbm && transfer.writes_hbm) message.work *= 2;
  } else {
    message.due = transfer.start + chip_.ici.copy_latency;
  }
  hold(message);
}

void DmaEngine::hold(Message& message) {
  held_.emplace(keyOf(message), &message);
  if (message.pause_left > 0) pausable_.emplace(message.transfer.start, &message);
  notifyAt(next_, message.due);
}

double DmaEngine::rateOf(Path path) const {
  if (path == Path::kOnChip) return chip_.dma.local_rate;
  if (path == Path::kHost) return chip_.dma.host_rate;
  const double share = std::max(1 - network_load_, kLeastHbmShare);
  if (isDraining(Path::kHbmRead) && isDraining(Path::kHbmWrite))
    return share * chip_.dma.mixed_rate / 2;
  return share * (path == Path::kHbmRead ? chip_.dma.read_rate : chip_.dma.write_rate);
}

void DmaEngine::settle() {
  const int64_t since = std::exchange(updated_, currentCycle());
  const int64_t elapsed = updated_ - since;
  if (elapsed == 0) return;
  if (isDraining(Path::kHbmWrite)) pauseReads(since);
  Listener* told = nullptr;
  for (const Path path : kQueues) {
    if (!isDraining(path)) continue;
    Message& head = queueOf(path).front();
    head.work -= rateOf(path) * static_cast<double>(elapsed);
    if (path == Path::kOnChip || path == Path::kHost || head.listener == told) continue;
    told = head.listener;
    told->hbmWasBusy(number_, since, elapsed);
  }
}

void DmaEngine::pauseReads(int64_t since) {
  for (auto entry = pausable_.begin(); entry != pausable_.end() && entry->first < updated_;) {
    Message& read = *entry->second;
    const int64_t pause =
        std::min(read.pause_left, updated_ - std::max(since, read.transfer.start));
    auto held = held_.extract(keyOf(read));
    read.pause_left -= pause;
    read.due += pause;
    held.key() = keyOf(read);
    held_.insert(std::move(held));
    entry = read.pause_left > 0 ? std::next(entry) : pausable_.erase(entry);
  }
}

void DmaEngine::admit(Message& message) {
  if (message.pause_left > 0) pausable_.erase({message.transfer.start, &message});
  if (message.has_crossed) return hooks_.landed(message);
  if (message.transfer.route.empty()) {
    message.transfer.first_byte = updated_;
    return queueOf(message.transfer.path).push(message);
  }
  Phase phase = Phase::kSend;
  sc_core::sc_time delay;
  to_network->nb_transport_fw(message, phase, delay);
}

/// Runs whenever a message is due or a head has drained. In between, every rate is constant.
void DmaEngine::advance() {
  settle();
  while (!held_.empty() && held_.begin()->second->due <= updated_)
    admit(*held_.extract(held_.begin()).mapped());
  for (MessageQueue& queue : queues_) {
    while (!queue.empty() && queue.front().work <= 0) {
      Message& drained = queue.pop();
      if (!queue.empty()) queue.front().transfer.first_byte = updated_;
      drained.transfer.last_byte = updated_;
      hooks_.sent(drained);
      hooks_.landed(drained);
    }
  }
  scheduleNext();
}

void DmaEngine::scheduleNext() {
  for (const auto& [key, message] : held_) {
    const int64_t pause = isDraining(Path::kHbmWrite) ? message->pause_left : 0;
    notifyAt(next_, message->due + pause);
    if (pause == 0) break;
  }
  for (const Path path : kQueues) {
    if (!isDraining(path)) continue;
    const double cycles = std::ceil(queueOf(path).front().work / rateOf(path));
    notifyAt(next_, updated_ + static_cast<int64_t>(cycles));
  }
}

void DmaEngine::addNetworkLoad(double share) {
  constexpr double kRoundingError = 1e-9;
  settle();
  network_load_ += share;
  if (network_load_ < kRoundingError) network_load_ = 0;
  scheduleNext();
}

tlm::tlm_sync_enum DmaEngine::onOutgoing(Message& message, Phase& phase,
                                         sc_core::sc_time& /*delay*/) {
  if (phase == Phase::kPaced) {
    addNetworkLoad(message.rate_change / chip_.dma.read_rate);
  } else {
    hooks_.sent(message);
  }
  return tlm::TLM_ACCEPTED;
}

tlm::tlm_sync_enum DmaEngine::onIncoming(Message& message, Phase& phase, sc_core::sc_time& delay) {
  if (phase == Phase::kPaced) {
    addNetworkLoad(message.rate_change / chip_.dma.write_rate);
  } else {
    message.has_crossed = true;
    message.due = currentCycle() + cyclesOf(delay);
    hold(message);
  }
  return tlm::TLM_ACCEPTED;
}

}  // namespace tpusim::sim
