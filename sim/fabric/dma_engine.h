// The time that copies take.
//
// A request first spends the fixed latency, during which any number can overlap. It then joins one
// of three first-in first-out queues: HBM reads, HBM writes, or copies inside the chip. The head of
// each queue drains at that queue's rate. While both HBM queues drain, each gets half the mixed
// rate.
#pragma once

#include <systemc>

#include <deque>

#include "isa/generation.h"
#include "sim/fabric/dma_request.h"

namespace tpusim::sim {

class DmaEngine : public sc_core::sc_module {
 public:
  SC_HAS_PROCESS(DmaEngine);
  /// `landed` is called in the cycle in which a copy completes.
  DmaEngine(const sc_core::sc_module_name& name, const isa::Generation& chip, Listener& listener,
            DmaPort landed);

  /// Requests must come in the order of their start, which may lie in SystemC's future.
  void start(const DmaRequest& request);

 private:
  enum class Lane : uint8_t { kRead, kWrite, kLocal, kCount };
  struct Draining {
    DmaRequest request;
    double work;  ///< Bytes still to move, with the cost of its pieces turned into bytes.
  };

  void advance();
  void admit(const DmaRequest& request);
  double rateOf(Lane lane) const;
  bool hbmIsBusy() const { return !lanes_[Lane::kRead].empty() || !lanes_[Lane::kWrite].empty(); }

  const isa::Generation& chip_;
  Listener& listener_;
  DmaPort landed_;
  std::deque<DmaRequest> arriving_;
  EnumArray<Lane, std::deque<Draining>> lanes_;
  int64_t updated_ = 0;
  sc_core::sc_event next_;
};

}  // namespace tpusim::sim
