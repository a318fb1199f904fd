#include "sim/fabric/fabric.h"

#include <fmt/format.h>

#include <algorithm>

namespace tpusim::sim {

Fabric::Fabric(const sc_core::sc_module_name& name, const std::set<int>& chips,
               const isa::Generation& chip, DmaEngine::Hooks hooks)
    : sc_module(name), network_("network", chip) {
  hooks_.sent = std::move(hooks.sent);
  hooks_.landed = [this, landed = std::move(hooks.landed)](Message& message) {
    message.transfer.end = currentCycle();
    if (!message.is_signal) message.listener->transferEnded(message.transfer);
    landed(message);
    message.listener = nullptr;
    unused_.push_back(&message);
  };
  engines_.resize(*chips.rbegin() + 1);
  for (const int number : chips) {
    engines_[number] =
        std::make_unique<DmaEngine>(fmt::format("chip{}", number).c_str(), number, chip, hooks_);
    network_.attach(number, *engines_[number]);
  }
}

/// The engines are destroyed newest first, because SystemC searches its list of ports from the end.
Fabric::~Fabric() {
  while (!engines_.empty()) engines_.pop_back();
}

Message& Fabric::keep(Message message) {
  message.sequence = sent_++;
  if (unused_.empty()) return messages_.emplace_back(std::move(message));
  Message& place = *unused_.back();
  unused_.pop_back();
  return place = std::move(message);
}

void Fabric::send(Message message) {
  Message& kept = keep(std::move(message));
  engines_.at(kept.transfer.from.chip)->start(kept);
}

void Fabric::resume(Message message) {
  Message& kept = keep(std::move(message));
  engines_.at(kept.has_crossed ? kept.transfer.to.chip : kept.transfer.from.chip)->hold(kept);
}

std::vector<Message> Fabric::suspend() {
  const int64_t now = currentCycle();
  network_.settle();
  for (const auto& engine : engines_) {
    if (engine) engine->settle();
  }
  std::vector<Message> suspended;
  for (Message& message : messages_) {
    if (!message.listener) continue;
    Transfer& transfer = message.transfer;
    // No copy moves in cycle 0, so a time of 0 means that the event has not happened yet.
    for (int64_t* time : {&transfer.first_byte, &transfer.last_byte, &transfer.end}) {
      if (*time == 0) *time = now;
    }
    if (!message.is_signal) message.listener->transferEnded(transfer);
    transfer.source = transfer.target = nullptr;
    transfer.instruction = nullptr;
    message.listener = nullptr;
    message.task.reset();
    message.due -= now;
    message.rate = 0;
    suspended.push_back(std::move(message));
  }
  std::ranges::sort(suspended, {}, &Message::sequence);
  return suspended;
}

}  // namespace tpusim::sim
