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
  /// The arrays: `whole` has a piece for each member, and `own` one piece, or for an all-to-all as
  /// many. What is to be summed arrives in `landing`.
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
  /// A row of the table: these, and then the source's corner, the target's, and the size of a box.
  enum Column : uint8_t { kAction, kPeer, kSemaphore, kBytes, kCorners };
  /// The one that every copy raises once it has left.
  static constexpr int kSentSemaphore = 0;

  /// Each is [the axes of the group..., rows, columns].
  Sizes whole;
  Sizes own;
  Sizes landing;
  int semaphores = 0;
  /// As `kLinksAttr`.
  int64_t links = 0;
  /// As `kCellAttr`. Empty if every chip has to be simulated.
  Sizes cell;
  /// [devices, rows, columns].
  mlir::DenseIntElementsAttr table;

  int64_t width() const { return kCorners + 3 * std::ssize(whole); }
};

/// `chips` has the chip of each device of the mesh.
CollectiveSchedule scheduleOf(CollectiveOp collective, const isa::Topology& topology,
                              ArrayRef<int32_t> chips);

/// Its operands are the table and the collective's. Its first result is the collective's, and any
/// others are scratch.
mlir::OwningOpRef<ModuleOp> collectiveKernel(CollectiveOp collective,
                                             const CollectiveSchedule& schedule,
                                             const isa::Generation& chip);

}  // namespace tpusim::program
