// The ICI links and DCN ports between chips.
//
// Copies that leave a chip by the same link form a first-in first-out queue. The copy at the head
// of a queue flows along its whole route at once. Its rate is an equal share of the busiest link on
// that route, and it lands one latency after its last byte has left. The host therefore works only
// when a flow starts or ends, whatever its size. A signal takes the latency and no bandwidth.
//
// A slow copy holds up the queue behind it. For example, let each chip of a 2x2 send to the chip
// diagonally opposite, and then to a neighbour. A diagonal copy takes two links. Some of the copies
// to neighbours start at once, on a link that a diagonal copy also uses, so both run at half rate.
// The others wait behind a slowed diagonal copy. The total is three times one copy, where sending
// to the neighbours first takes two. A real v4 behaves the same way.
#pragma once

#include "sim/fabric/protocol.h"

#include <tlm_utils/multi_passthrough_initiator_socket.h>
#include <tlm_utils/multi_passthrough_target_socket.h>

#include <boost/container/small_vector.hpp>
#include <boost/unordered/unordered_flat_map.hpp>

#include <deque>
#include <map>
#include <vector>

#include "isa/generation.h"

namespace tpusim::sim {

class DmaEngine;

class Network : public sc_core::sc_module {
 public:
  SC_HAS_PROCESS(Network);
  Network(const sc_core::sc_module_name& name, const isa::Generation& chip);

  /// Only the chips that send or receive need an engine.
  void attach(int chip, DmaEngine& engine);
  /// Updates the remaining `work` of each message to the current cycle.
  void settle();

 private:
  /// One link, with the queue of copies that start on it and the flow of that queue's head.
  struct LinkState {
    using LinkStates = boost::container::small_vector<LinkState*, 2>;

    double rate = 0;
    /// The links whose flows pass through this one.
    LinkStates users;
    MessageQueue queue;

    /// The links that this link's flow passes through. Empty while nothing flows.
    LinkStates route;
    int64_t updated = 0;
    int64_t finish = 0;
    bool is_stale = false;
  };

  tlm::tlm_sync_enum onSend(int port, Message& message, Phase& phase, sc_core::sc_time& delay);
  LinkState& wireOf(isa::Link link);
  void advance();
  void beginFlow(LinkState& wire);
  void endFlow(LinkState& wire);
  /// Marks the link's flow as needing a new rate, along with every flow that shares a link with it.
  void disturbRoute(const LinkState& wire);
  void pace(LinkState& wire);
  static void drain(LinkState& wire);
  void setRate(Message& message, double rate);
  void tellSource(Message& message, Phase phase);
  void tellTarget(Message& message, Phase phase);

  tlm_utils::multi_passthrough_target_socket<Network, kSocketWidth, Protocol> from_chips_;
  tlm_utils::multi_passthrough_initiator_socket<Network, kSocketWidth, Protocol> to_chips_;
  const isa::Generation& chip_;
  /// For each chip, its index in both sockets.
  std::vector<int> ports_;
  int attached_ = 0;
  std::deque<LinkState> wires_;
  boost::unordered_flat_map<std::pair<int, int>, LinkState*> wires_by_ends_;
  /// The active flows, sorted by finishing cycle and then by the sequence number of their message.
  std::map<std::pair<int64_t, uint64_t>, LinkState*> flows_;
  std::vector<LinkState*> stale_;
  sc_core::sc_event next_;
};

}  // namespace tpusim::sim
