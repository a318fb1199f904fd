#include "sim/fabric/network.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "sim/fabric/dma_engine.h"

namespace tpusim::sim {

Network::Network(const sc_core::sc_module_name& name, const isa::Generation& chip)
    : sc_module(name), from_chips_("from_chips"), to_chips_("to_chips"), chip_(chip) {
  from_chips_.register_nb_transport_fw(this, &Network::onSend);
  SC_METHOD(advance);
  sensitive << next_;
  dont_initialize();
}

void Network::attach(int chip, DmaEngine& engine) {
  ports_.resize(std::max<size_t>(ports_.size(), chip + 1));
  ports_[chip] = attached_++;
  engine.to_network.bind(from_chips_);
  to_chips_.bind(engine.from_network);
}

void Network::tellSource(Message& message, Phase phase) {
  sc_core::sc_time delay;
  from_chips_[ports_.at(message.transfer.from.chip)]->nb_transport_bw(message, phase, delay);
}

void Network::tellTarget(Message& message, Phase phase) {
  const Transfer& transfer = message.transfer;
  const int64_t latency = transfer.path == Path::kDcn
                              ? chip_.dcn.latency
                              : chip_.ici.hop_latency * std::ssize(transfer.route);
  sc_core::sc_time delay = timeOf(phase == Phase::kArrive ? latency : 0);
  to_chips_[ports_.at(transfer.to.chip)]->nb_transport_fw(message, phase, delay);
}

Network::LinkState& Network::wireOf(isa::Link link) {
  LinkState*& wire = wires_by_ends_[{link.source, link.target}];
  if (!wire)
    wire = &wires_.emplace_back(LinkState{link.isDcn() ? chip_.dcn.rate : chip_.ici.link_rate});
  return *wire;
}

tlm::tlm_sync_enum Network::onSend(int /*port*/, Message& message, Phase& /*phase*/,
                                   sc_core::sc_time& /*delay*/) {
  if (message.is_signal) {
    tellTarget(message, Phase::kArrive);
    return tlm::TLM_ACCEPTED;
  }
  LinkState& wire = wireOf(message.transfer.route.front());
  wire.queue.push(message);
  if (wire.route.empty()) {
    beginFlow(wire);
    notifyAt(next_, currentCycle());
  }
  return tlm::TLM_ACCEPTED;
}

void Network::disturbRoute(const LinkState& wire) {
  for (const LinkState* crossed : wire.route) {
    for (LinkState* user : crossed->users) {
      if (!std::exchange(user->is_stale, true)) stale_.push_back(user);
    }
  }
}

/// The flow has no rate until `advance` has seen every other that starts or ends in this cycle.
void Network::beginFlow(LinkState& wire) {
  Transfer& transfer = wire.queue.front().transfer;
  transfer.first_byte = wire.updated = currentCycle();
  for (const isa::Link link : transfer.route)
    wire.route.emplace_back(&wireOf(link))->users.push_back(&wire);
  disturbRoute(wire);
}

void Network::endFlow(LinkState& wire) {
  Message& message = wire.queue.pop();
  for (LinkState* crossed : wire.route)
    crossed->users.erase(std::ranges::find(crossed->users, &wire));
  disturbRoute(wire);
  wire.route.clear();
  message.transfer.last_byte = currentCycle();
  setRate(message, 0);
  tellSource(message, Phase::kSent);
  tellTarget(message, Phase::kArrive);
  if (!wire.queue.empty()) beginFlow(wire);
}

void Network::drain(LinkState& wire) {
  Message& message = wire.queue.front();
  const int64_t since = std::exchange(wire.updated, currentCycle());
  message.work -= message.rate * static_cast<double>(wire.updated - since);
}

void Network::setRate(Message& message, double rate) {
  message.rate_change = rate - std::exchange(message.rate, rate);
  if (message.transfer.reads_hbm) tellSource(message, Phase::kPaced);
  if (message.transfer.writes_hbm) tellTarget(message, Phase::kPaced);
}

void Network::pace(LinkState& wire) {
  wire.is_stale = false;
  if (wire.route.empty()) return;
  Message& message = wire.queue.front();
  double rate = std::numeric_limits<double>::max();
  for (const LinkState* crossed : wire.route)
    rate = std::min(rate, crossed->rate / static_cast<double>(crossed->users.size()));
  if (rate == message.rate) return;
  drain(wire);
  setRate(message, rate);
  flows_.erase({wire.finish, message.sequence});
  wire.finish = wire.updated + static_cast<int64_t>(std::ceil(std::max(message.work, 0.0) / rate));
  flows_.emplace(std::pair(wire.finish, message.sequence), &wire);
}

void Network::advance() {
  while (!flows_.empty() && flows_.begin()->first.first <= currentCycle())
    endFlow(*flows_.extract(flows_.begin()).mapped());
  for (LinkState* wire : stale_) pace(*wire);
  stale_.clear();
  if (!flows_.empty()) notifyAt(next_, flows_.begin()->first.first);
}

void Network::settle() {
  for (const auto& [key, wire] : flows_) drain(*wire);
}

}  // namespace tpusim::sim
