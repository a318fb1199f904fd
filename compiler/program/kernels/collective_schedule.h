// What each device does in a collective: a list of copies, waits and sums, which one kernel carries
// out (collective_kernel.cc).
//
// A group that is a box of the topology is taken axis by axis, with a ring along each. The data is
// cut into *lanes*: two for each axis that may come first, going round in opposite directions. So
// every link of the torus is busy all the time. On 4x4, with the four lanes of an all-gather:
//
//     lanes 0 and 1:  3 rounds along x, of 1 piece each, then 3 along y, of 4 pieces each
//     lanes 2 and 3:  the same, along y and then x
//
// Slices are one more axis, over DCN, which carries the least. A small all-gather sends straight to
// all the others along each axis, as an all-to-all does to the whole group.
#pragma once

#include "compiler/program/ir/ir.h"
#include "isa/topology.h"

namespace tpusim::program {

struct CollectiveSchedule {
  /// The actions work on three arrays. `whole` has one piece for each member of the group. `own`
  /// has the device's own piece or, in an all-to-all, one for each member. `landing` receives the
  /// pieces that are to be summed.
  enum Action : uint8_t {
    kWait,         ///< For `bytes` on the semaphore.
    kCopyIn,       ///< From `own` to the peer's `whole`.
    kPass,         ///< From `whole` to the peer's.
    kSendPartial,  ///< From `whole` to the peer's `landing`.
    kCombine,      ///< From `landing` into `whole`.
    kCopyOut,      ///< From `whole` to `own`.
    kGreet,        ///< Tells a peer that will send here that this device has started.
    kAwait,        ///< Waits for `bytes` greetings.
  };
  /// The columns of the table. From `kCorners` on come the source's start, the target's start and
  /// the size of a box.
  enum Column : uint8_t { kAction, kPeer, kSemaphore, kBytes, kCorners };
  /// The semaphore that every copy raises when it has left its source.
  static constexpr int kSentSemaphore = 0;

  /// The shapes of the three arrays. Each is [the axes of the group..., rows, columns].
  Sizes whole;
  Sizes own;
  Sizes landing;
  int semaphores = 0;
  /// As `kLinksAttr`.
  int64_t links = 0;
  /// As `kCellAttr`. Empty if every chip has to be simulated.
  Sizes cell;
  /// The actions of each device, as an array [devices, rows, columns].
  mlir::DenseIntElementsAttr table;

  int64_t width() const { return kCorners + 3 * std::ssize(whole); }
};

/// `chips` has the chip of each device of the mesh.
CollectiveSchedule scheduleOf(CollectiveOp collective, const isa::Topology& topology,
                              ArrayRef<int32_t> chips);

/// The kernel that executes a schedule. Its operands are the table and then the collective's own.
/// Its first result is the collective's, and any others are scratch.
mlir::OwningOpRef<ModuleOp> collectiveKernel(CollectiveOp collective,
                                             const CollectiveSchedule& schedule,
                                             const isa::Generation& chip);

}  // namespace tpusim::program
