// The `fabric` folder models the time that copies and signals take, in SystemC. It has a DMA engine
// for each chip (dma_engine.h), and the network that joins them (network.h). A core hands a
// `Message` to `Fabric::send`, and a hook is called in the cycle in which it lands.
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
  /// A message is freed after `hooks.landed` has been called with it.
  Fabric(const sc_core::sc_module_name& name, const std::set<int>& chips,
         const isa::Generation& chip, DmaEngine::Hooks hooks);
  ~Fabric() override;

  /// The route and the start of the message's transfer must be set, and so must its listener.
  void send(Message message);
  /// Goes on with a message that `suspend` returned.
  void resume(Message message);
  /// Removes the messages in flight, and returns them in the order in which they were sent, with
  /// times relative to now. The fabric cannot be used afterwards.
  std::vector<Message> suspend();

 private:
  Message& keep(Message message);

  DmaEngine::Hooks hooks_;
  Network network_;
  /// By chip. Null for those that the run does not use.
  std::vector<std::unique_ptr<DmaEngine>> engines_;
  /// The slots of messages that have landed are reused, while they are still in the host's cache.
  std::deque<Message> messages_;
  std::vector<Message*> unused_;
  uint64_t sent_ = 0;
};

}  // namespace tpusim::sim
