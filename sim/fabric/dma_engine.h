// One chip's DMA engine and HBM, which its cores share.
//
// A message first spends a latency, and any number of messages can do so at once. While a write to
// HBM is draining, the latency of a read is paused, up to a limit. A copy within the chip then
// joins one of four first-in first-out queues: HBM reads, HBM writes, copies that touch no HBM, and
// copies to and from the host. The head of each queue drains at that queue's rate. While both HBM
// queues are draining, each gets half of the mixed rate. Copies between chips take their share of
// HBM's bandwidth first.
#pragma once

#include "sim/fabric/protocol.h"

#include <tlm_utils/passthrough_target_socket.h>
#include <tlm_utils/simple_initiator_socket.h>

#include <array>
#include <functional>
#include <map>
#include <set>

#include "isa/generation.h"

namespace tpusim::sim {

class DmaEngine : public sc_core::sc_module {
 public:
  /// Callbacks for the cycle in which a message has left its source, and the cycle in which it
  /// lands.
  struct Hooks {
    std::function<void(Message&)> sent;
    std::function<void(Message&)> landed;
  };

  SC_HAS_PROCESS(DmaEngine);
  DmaEngine(const sc_core::sc_module_name& name, int number, const isa::Generation& chip,
            const Hooks& hooks);

  /// Takes a new message from this chip. Its start may lie in SystemC's future.
  void start(Message& message);
  /// Takes a message that is already in flight: one from this chip, or one that has crossed the
  /// network to it.
  void hold(Message& message);
  /// Updates the remaining `work` of each message to the current cycle.
  void settle();

  tlm_utils::simple_initiator_socket<DmaEngine, kSocketWidth, Protocol> to_network;
  tlm_utils::passthrough_target_socket<DmaEngine, kSocketWidth, Protocol> from_network;

 private:
  static constexpr std::array kQueues = {Path::kHbmRead, Path::kHbmWrite, Path::kOnChip,
                                         Path::kHost};

  void advance();
  /// Delays the reads that were in their latency while a write drained from cycle `since` until
  /// now.
  void pauseReads(int64_t since);
  void admit(Message& message);
  void scheduleNext();
  double rateOf(Path path) const;
  MessageQueue& queueOf(Path path) { return queues_[static_cast<size_t>(path)]; }
  bool isDraining(Path path) const { return !queues_[static_cast<size_t>(path)].empty(); }
  void addNetworkLoad(double share);
  tlm::tlm_sync_enum onOutgoing(Message& message, Phase& phase, sc_core::sc_time& delay);
  tlm::tlm_sync_enum onIncoming(Message& message, Phase& phase, sc_core::sc_time& delay);

  int number_;
  const isa::Generation& chip_;
  const Hooks& hooks_;
  /// The messages that are in their latency, sorted by due cycle, core and sequence number.
  std::map<std::tuple<int64_t, CoreId, uint64_t>, Message*> held_;
  /// The held reads that a write may still delay, sorted by their start.
  std::set<std::pair<int64_t, Message*>> pausable_;
  std::array<MessageQueue, kQueues.size()> queues_;
  /// The share of HBM's time that copies between chips take.
  double network_load_ = 0;
  int64_t updated_ = 0;
  sc_core::sc_event next_;
};

}  // namespace tpusim::sim
