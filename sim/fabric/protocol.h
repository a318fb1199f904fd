// How the fabric's SystemC modules count time, and what they say over their TLM-2.0 sockets.
#pragma once

#include <systemc>
#include <tlm>

#include <algorithm>
#include <cstdint>

#include "sim/fabric/message.h"

namespace tpusim::sim {

// One tick of SystemC's clock is one cycle of the core. A real period is not a whole number of
// picoseconds, so only reports convert to seconds.
inline sc_core::sc_time timeOf(int64_t cycles) { return sc_core::sc_time::from_value(cycles); }
inline int64_t cyclesOf(const sc_core::sc_time& time) { return static_cast<int64_t>(time.value()); }
inline int64_t currentCycle() { return cyclesOf(sc_core::sc_time_stamp()); }

/// At once, if the cycle has passed. Of two notifications, an event keeps the earlier.
inline void notifyAt(sc_core::sc_event& event, int64_t cycle) {
  event.notify(timeOf(std::max<int64_t>(cycle - currentCycle(), 0)));
}

/// The life of a message between two chips, in non-blocking calls that are all accepted:
///
///     source's engine           network           target's engine
///            | ----- kSend ----->  |                     |
///            | <---- kPaced -----  |  ----- kPaced ----> |   whenever its rate changes
///            | <---- kSent ------  |  ----- kArrive ---> |   with the latency as its delay
///
/// A signal skips `kPaced` and `kSent`, and `kPaced` goes only to an end that is in HBM.
enum class Phase : uint8_t { kSend, kPaced, kSent, kArrive };

struct Protocol {
  using tlm_payload_type = Message;  // NOLINT(readability-identifier-naming)
  using tlm_phase_type = Phase;      // NOLINT(readability-identifier-naming)
};

/// Sockets need a bus width. It means nothing here.
constexpr unsigned kSocketWidth = 32;

}  // namespace tpusim::sim
