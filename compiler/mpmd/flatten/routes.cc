// Simplifies the transfers once they all exist: it removes round trips, and moves each transfer up
// to the operation that produces its value.
#include "compiler/mpmd/steps.h"

namespace tpusim::mpmd {
namespace {

bool isOnDevice(Value value) {
  const StringAttr kind = cast<MeshTensorType>(value.getType()).getMemoryKind();
  return !kind || kind == "device";
}

}  // namespace

void removeTransferCycles(ModuleOp module) {
  module.walk([](TransferOp transfer) {
    // A round trip through the host is there to save memory, and stays.
    for (Value earlier = transfer.getTensor(); isOnDevice(earlier);) {
      if (earlier.getType() == transfer.getType()) {
        transfer.replaceAllUsesWith(earlier);
        return transfer.erase();
      }
      auto step = earlier.getDefiningOp<TransferOp>();
      if (!step) return;
      earlier = step.getTensor();
    }
  });
}

void moveTransfersToProducer(ModuleOp module) {
  SmallVector<TransferOp> transfers;
  module.walk([&](TransferOp transfer) { transfers.push_back(transfer); });
  // For each producer, or for a block's arguments, the transfer that was most recently placed after
  // it.
  DenseMap<void*, Operation*> last;
  for (TransferOp transfer : transfers) {
    Value root = transfer.getTensor();
    while (auto step = root.getDefiningOp<TransferOp>()) root = step.getTensor();
    Operation* producer = root.getDefiningOp();
    Block* block = root.getParentBlock();
    Operation*& place =
        last.try_emplace(producer ? static_cast<void*>(producer) : block, producer).first->second;
    if (place) {
      transfer->moveAfter(place);
    } else if (&block->front() != transfer) {
      transfer->moveBefore(&block->front());
    }
    place = transfer;
  }
}

}  // namespace tpusim::mpmd
