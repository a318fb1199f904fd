// Carries the requests of a launch's cores to their targets, while the cores stand still.
//
// A copy has two halves. Its data is applied by the target core at once, even if that core's clock
// is elsewhere: the simulator runs whatever happens before a copy before it, so a kernel that has
// no race cannot tell. Its time goes to the fabric as a `Message`, which raises the semaphores
// later.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "sim/core/core.h"

namespace tpusim::sim {

/// By number.
using Cores = std::vector<std::unique_ptr<Core>>;

class Courier {
 public:
  Courier(LaunchContext& context, const Cores& cores) : context_(context), cores_(cores) {}

  void carry(Core& sender, const CopyRequest& request);
  void carry(Core& sender, const SignalRequest& request);
  void carry(Core& sender, const FetchAndAddRequest& request);
  void carry(Core& sender, const PrintRequest& request) const;

  /// The fabric has raised a flag that has a `count`.
  void noteRaise() { --raises_due_; }
  /// Whether the fabric has yet to raise a semaphore that ends with the launch.
  bool awaitsRaises() const { return raises_due_ > 0; }
  /// Call once every core has finished.
  void finish();

 private:
  /// A result that stays in its window until the launch ends.
  struct DeferredCopy {
    Core* core;
    Box source;
    Box target;
    uint32_t site;
  };

  HeldBox boxIn(const Core& core, const Region& region) const;
  /// Carries a gather or a scatter as a copy for each row, and as one message.
  void carryRows(Core& sender, const CopyRequest& request, const StreamRows& rows);
  /// Holds a vector subcore's copy back until its earlier ones, and this one, have been issued.
  int64_t issueOf(const Core& sender, int64_t bytes);
  /// Faults if a copy is out of bounds, or else cuts its ends to the elements that exist.
  void fitToBuffers(Core& sender, bool is_automatic, HeldBox& source, HeldBox& target) const;
  /// The pipeline's copy of an array that is `in_vmem`, which takes no time.
  void copyInPlace(Core& core, const CopyRequest& request, const Box& source, const Box& target);
  void checkRoute(Core& sender, const Core& receiver, const Box& target);
  void moveData(Core& sender, bool is_automatic, const HeldBox& source,
                const HeldBox& target) const;
  /// The message leaves in cycle `start`.
  void send(Core& sender, const Core& receiver, Message message, std::optional<int> named_chip,
            int64_t start);

  LaunchContext& context_;
  const Cores& cores_;
  std::vector<DeferredCopy> deferred_;
  int64_t raises_due_ = 0;
  /// By core: when a vector subcore has issued its last copy.
  std::map<int, int64_t> issued_until_;
  int64_t streams_ = 0;
};

}  // namespace tpusim::sim
