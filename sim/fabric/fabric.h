// Everything between the cores: a DMA engine for each chip, the network that joins them, and the
// messages under way.
#pragma once

#include <deque>
#include <memory>
#include <set>
#include <vector>

#include "sim/fabric/dma_engine.h"
#include "sim/fabric/network.h"

namespace tpusim::sim {

class Fabric : public sc_core::sc_module {
 public:
  /// A message is gone once `hooks.landed` has seen it.
  Fabric(const sc_core::sc_module_name& name, const std::set<int>& chips,
         const isa::Generation& chip, DmaEngine::Hooks hooks);
  ~Fabric() override;

  /// The message needs its transfer's route and start, and a listener.
  void send(Message message);
  /// Goes on with a message that `suspend` returned.
  void resume(Message message);
  /// Takes out what is still under way, in the order sent and with times that count from now. The
  /// fabric is of no more use afterwards.
  std::vector<Message> suspend();

 private:
  Message& keep(Message message);

  DmaEngine::Hooks hooks_;
  Network network_;
  /// By chip. Null for those that the run does not use.
  std::vector<std::unique_ptr<DmaEngine>> engines_;
  /// The places of messages that have landed are used again, while they are still in the cache.
  std::deque<Message> messages_;
  std::vector<Message*> unused_;
  uint64_t sent_ = 0;
};

}  // namespace tpusim::sim
