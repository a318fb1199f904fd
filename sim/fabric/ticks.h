// One tick of SystemC's clock is one cycle of the core. A real period is not a whole number of
// picoseconds, so only reports convert to seconds.
#pragma once

#include <systemc>

#include <cstdint>

namespace tpusim::sim {

inline sc_core::sc_time timeOf(int64_t cycles) { return sc_core::sc_time::from_value(cycles); }
inline int64_t cyclesOf(const sc_core::sc_time& time) { return static_cast<int64_t>(time.value()); }

}  // namespace tpusim::sim
