// DMAs and semaphores.
#include "compiler/diagnostics.h"
#include "compiler/lower/addressing.h"
#include "compiler/types.h"

namespace tpusim::compiler {
namespace {

using enum isa::Alu;

/// The buffer and the index.
isa::Operands semaphoreOperands(Lowering& l, Value semaphore, Operation* user) {
  const Address address = elementAddress(l, viewOf(semaphore, user));
  return {address.buffer, l.scalar(kAdd, address.base, imm(address.offset))};
}

void emitOnSemaphore(Lowering& l, Opcode opcode, Operation* op, Value semaphore, Operand amount) {
  isa::Operands operands = semaphoreOperands(l, semaphore, op);
  operands.push_back(amount);
  if (amount != imm(0)) l.emit(opcode, operands);
}

void requireLocal(Operation* op, Value device, Value core) {
  if (device || core) unsupported(op, "copies and signals between cores or chips");
}

void lowerDma(Lowering& l, tpu::EnqueueDmaOp dma) {
  requireLocal(dma, dma.getDeviceId(), dma.getCoreId());
  const Value semaphore = dma.getTargetSemaphore();
  if (!semaphore || !llvm::isa<tpu::DmaSemaphoreType>(mlir::getElementTypeOrSelf(semaphore))) {
    unsupported(dma, "a copy without a DMA semaphore");
  }
  isa::Operands operands;
  for (const Value ref : {dma.getSource(), dma.getTarget()}) {
    const RefView view = viewOf(ref, dma);
    operands.push_back(l.bufferFor(view.root));
    for (const ViewAxis& axis : view.axes)
      operands.insert(operands.end(), {startOf(l, axis), sizeOf(l, axis)});
  }
  const isa::Operands flag = semaphoreOperands(l, semaphore, dma);
  operands.insert(operands.end(), flag.begin(), flag.end());
  l.emit(Opcode::kDmaStart, operands);
}

Operand bytesOf(Lowering& l, const RefView& view) {
  Operand elements = imm(1);
  for (const ViewAxis& axis : view.axes) elements = l.scalar(kMul, elements, sizeOf(l, axis));
  const int bits = isa::bitsOf(view.buffer.type.format);
  if (bits >= 8) return l.scalar(kMul, elements, imm(bits / 8));
  const unsigned per_byte = 8 / bits;
  return l.scalar(kShiftRight, l.scalar(kAdd, elements, imm(per_byte - 1)),
                  imm(std::countr_zero(per_byte)));
}

}  // namespace

bool lowerCopyOrSignal(Lowering& l, Operation* op) {
  if (auto dma = dyn_cast<tpu::EnqueueDmaOp>(op)) {
    lowerDma(l, dma);
  } else if (auto wait = dyn_cast<tpu::WaitDmaOp>(op)) {
    emitOnSemaphore(l, Opcode::kWait, op, wait.getSemaphore(),
                    bytesOf(l, viewOf(wait.getDst(), op)));
  } else if (auto wait = dyn_cast<tpu::SemWaitOp>(op)) {
    emitOnSemaphore(l, Opcode::kWait, op, wait.getSemaphore(), l.operand(wait.getAmount()));
  } else if (auto signal = dyn_cast<tpu::SemSignalOp>(op)) {
    requireLocal(op, signal.getDeviceId(), signal.getCoreId());
    emitOnSemaphore(l, Opcode::kSignal, op, signal.getSemaphore(), l.operand(signal.getAmount()));
  } else if (auto read = dyn_cast<tpu::SemReadOp>(op)) {
    l.emit(Opcode::kFence, {});
    l.bind(read, l.emit(Opcode::kSemRead, semaphoreOperands(l, read.getSemaphore(), op)));
  } else {
    return false;
  }
  return true;
}

}  // namespace tpusim::compiler
