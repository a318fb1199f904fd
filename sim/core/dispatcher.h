// Applies the requests of a launch's cores (requests.h) to their targets. All the cores are stopped
// while it does.
//
// A copy is handled in two parts. Its data is written to the target at once, even if the target
// core is at another cycle. A kernel without a race cannot notice that, because everything that
// happens before the copy has already been simulated. Its timing goes to the fabric as a `Message`,
// which raises the semaphores when the copy would really land.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "sim/core/core.h"

namespace tpusim::sim {

/// The cores of a launch, indexed by `Position::number`.
using Cores = std::vector<std::unique_ptr<Core>>;

class Dispatcher {
 public:
  Dispatcher(LaunchContext& context, const Cores& cores) : context_(context), cores_(cores) {}

  void dispatch(Core& sender, const CopyRequest& request);
  void dispatch(Core& sender, const SignalRequest& request);
  void dispatch(Core& sender, const FetchAndAddRequest& request);
  void dispatch(Core& sender, const PrintRequest& request) const;

  /// Call when the fabric has raised a semaphore that belongs to this launch.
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
  /// Applies a gather or a scatter. The data moves as one copy for each row, and the fabric times
  /// it as one message.
  void dispatchRows(Core& sender, const CopyRequest& request, const StreamRows& rows);
  /// The cycle in which a copy is issued. A vector subcore issues its copies one after another, at
  /// its stream rate.
  int64_t issueOf(const Core& sender, int64_t bytes);
  /// Faults if a copy is out of bounds, or else cuts its ends to the elements that exist.
  void fitToBuffers(Core& sender, bool is_automatic, HeldBox& source, HeldBox& target) const;
  /// Applies the pipeline's copy of an array that XLA keeps in VMEM. Such a copy takes no time.
  void copyInPlace(Core& core, const CopyRequest& request, const Box& source, const Box& target);
  void checkRoute(Core& sender, const Core& receiver, const Box& target);
  void moveData(Core& sender, bool is_automatic, const HeldBox& source,
                const HeldBox& target) const;
  /// Hands a message to the fabric, to leave in cycle `start`.
  void send(Core& sender, const Core& receiver, Message message, std::optional<int> named_chip,
            int64_t start);

  LaunchContext& context_;
  const Cores& cores_;
  std::vector<DeferredCopy> deferred_;
  int64_t raises_due_ = 0;
  /// For each vector subcore, the cycle in which it finishes issuing its last copy.
  std::map<int, int64_t> issued_until_;
  int64_t streams_ = 0;
};

}  // namespace tpusim::sim
