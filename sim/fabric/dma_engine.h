// One chip's DMA engine and HBM, which its cores share.
//
// A message first spends a latency, during which any number can overlap. That of a read stands
// still, for a limited time, while a write drains. A copy within the
// chip then joins one of four first-in first-out queues: HBM reads, HBM writes, copies that
// touch no HBM, or copies to and from the host. The head of each queue drains at that queue's rate.
// While both HBM queues drain, each gets half the mixed rate. What the network draws from HBM, or
// pours in, comes off first.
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
  /// Each is called in the cycle in which that happens to a message.
  struct Hooks {
    std::function<void(Message&)> sent;
    std::function<void(Message&)> landed;
  };

  SC_HAS_PROCESS(DmaEngine);
  DmaEngine(const sc_core::sc_module_name& name, int number, const isa::Generation& chip,
            const Hooks& hooks);

  /// Takes a new message from this chip. Its start may lie in SystemC's future.
  void start(Message& message);
  /// Takes one that is under way: from this chip or, if it has crossed, to it.
  void hold(Message& message);
  /// Brings the `work` of its messages up to date.
  void settle();

  tlm_utils::simple_initiator_socket<DmaEngine, kSocketWidth, Protocol> to_network;
  tlm_utils::passthrough_target_socket<DmaEngine, kSocketWidth, Protocol> from_network;

 private:
  static constexpr std::array kQueues = {Path::kHbmRead, Path::kHbmWrite, Path::kOnChip,
                                         Path::kHost};

  void advance();
  /// Puts off the reads that have been starting up since that cycle.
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
  /// By when they are due, their core and their sequence.
  std::map<std::tuple<int64_t, CoreId, uint64_t>, Message*> held_;
  /// Of those, the reads that a write may still put off, by their start.
  std::set<std::pair<int64_t, Message*>> pausable_;
  std::array<MessageQueue, kQueues.size()> queues_;
  /// The share of HBM's time that copies between chips take.
  double network_load_ = 0;
  int64_t updated_ = 0;
  sc_core::sc_event next_;
};

}  // namespace tpusim::sim
