// The ICI links and DCN ports between chips.
//
// Copies that leave a chip by one link queue there, first in first out. The head of a queue flows
// along its whole route at once, at its equal share of the busiest link on it, and lands one
// latency after its last byte. So the host works only when a flow starts or ends, whatever its
// size. A signal takes the latency and no share.
//
// A slow head holds up its whole queue. Say each chip of a 2x2 sends to its diagonal, and then to a
// neighbour. Some neighbours' copies leave at once, by the link that is another diagonal's second,
// and both crawl at half rate; the others wait behind that diagonal. That takes three times one
// copy, and two if the neighbours go first. A real v4 does the same.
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
  /// Brings the `work` of its messages up to date.
  void settle();

 private:
  /// A link, the queue of its source chip, and the flow of that queue's head.
  struct Wire {
    using Wires = boost::container::small_vector<Wire*, 2>;

    double rate = 0;
    /// The wires whose flows cross this one.
    Wires users;
    MessageQueue queue;

    Wires route;  ///< Empty while nothing flows.
    int64_t updated = 0;
    int64_t finish = 0;
    bool is_stale = false;
  };

  tlm::tlm_sync_enum onSend(int port, Message& message, Phase& phase, sc_core::sc_time& delay);
  Wire& wireOf(isa::Link link);
  void advance();
  void beginFlow(Wire& wire);
  void endFlow(Wire& wire);
  /// Notes that the wire's flow needs a new rate, and so does every other on its route.
  void disturbRoute(const Wire& wire);
  void pace(Wire& wire);
  static void drain(Wire& wire);
  void setRate(Message& message, double rate);
  void tellSource(Message& message, Phase phase);
  void tellTarget(Message& message, Phase phase);

  tlm_utils::multi_passthrough_target_socket<Network, kSocketWidth, Protocol> from_chips_;
  tlm_utils::multi_passthrough_initiator_socket<Network, kSocketWidth, Protocol> to_chips_;
  const isa::Generation& chip_;
  /// By chip, its position in both sockets.
  std::vector<int> ports_;
  int attached_ = 0;
  std::deque<Wire> wires_;
  boost::unordered_flat_map<std::pair<int, int>, Wire*> wires_by_ends_;
  /// By when they finish, and the sequence of their message.
  std::map<std::pair<int64_t, uint64_t>, Wire*> flows_;
  std::vector<Wire*> stale_;
  sc_core::sc_event next_;
};

}  // namespace tpusim::sim
