// Lowers DMAs, semaphore operations, and the ids by which cores name one another.
#include "compiler/common/diagnostics.h"
#include "compiler/common/types.h"
#include "compiler/lower/operations/addressing.h"

namespace tpusim::compiler {
namespace {

using enum isa::Alu;

void emitOnSemaphore(Lowering& l, Opcode opcode, Operation* op, Value semaphore, Operand amount) {
  isa::Operands operands = semaphoreOperands(l, semaphore, op);
  operands.push_back(amount);
  if (amount != imm(0)) l.emit(opcode, operands);
}

Operand ownCore(Lowering& l) {
  return l.program().cores == 1 ? imm(0) : l.compute(Opcode::kSCore, {});
}

/// Adds the device and the core that `op` names. One that it leaves out is the core's own.
template <typename Op>
void appendPeer(Lowering& l, Op op, isa::Operands& operands) {
  if (op.getSubcoreId()) unsupported(op, "copies and signals to SparseCores");
  operands.push_back(op.getDeviceId() ? l.operand(op.getDeviceId())
                                      : l.compute(Opcode::kSDevice, {}));
  operands.push_back(op.getCoreId() ? l.operand(op.getCoreId()) : ownCore(l));
}

bool isRegular(Value semaphore) {
  return llvm::isa<tpu::SemaphoreType>(mlir::getElementTypeOrSelf(semaphore));
}

void lowerSignal(Lowering& l, tpu::SemSignalOp signal) {
  const Operand amount = l.operand(signal.getAmount());
  if (!signal.getDeviceId() && !signal.getCoreId())
    return emitOnSemaphore(l, Opcode::kSignal, signal, signal.getSemaphore(), amount);
  isa::Operands operands = semaphoreOperands(l, signal.getSemaphore(), signal);
  operands.push_back(amount);
  appendPeer(l, signal, operands);
  l.emit(Opcode::kSignalRemote, operands);
}

void lowerDma(Lowering& l, tpu::EnqueueDmaOp dma) {
  const bool is_remote = dma.getDeviceId() || dma.getCoreId();
  const Value semaphore = dma.getTargetSemaphore();
  if (!semaphore) unsupported(dma, "a copy without a semaphore");
  if (is_remote != static_cast<bool>(dma.getSourceSemaphore()))
    refuse(dma, "", "a remote copy needs a semaphore for its source, and a local one has none.",
           "Give a remote copy a send_sem, and a local copy none.");
  if (isRegular(semaphore) && !l.chip().dma.regular_semaphores &&
      viewOf(semaphore, dma).buffer.role != isa::Role::kInternal) {
    refuse(dma, "", fmt::format("a copy on {} cannot raise a regular semaphore.", l.chip().name),
           "Use SemaphoreType.DMA.");
  }
  isa::Operands operands;
  for (const Value ref : {dma.getSource(), dma.getTarget()}) {
    RefView view = viewOf(ref, dma);
    // A copy may run into the padding of the last tiles in any case.
    if (view.unpadded) view.buffer.type.shape = *view.unpadded;
    if (ref == dma.getTarget()) l.claimMemory(view);
    llvm::append_range(operands, boxOf(l, view));
  }
  llvm::append_range(operands, semaphoreOperands(l, semaphore, dma));
  if (is_remote) {
    llvm::append_range(operands, semaphoreOperands(l, dma.getSourceSemaphore(), dma));
    appendPeer(l, dma, operands);
  }
  l.emit(is_remote ? Opcode::kDmaRemote : Opcode::kDmaStart, operands);
}

Operand bytesOf(Lowering& l, Operand elements, int bits) {
  if (bits >= 8) return l.scalar(kMul, elements, imm(bits / 8));
  const unsigned per_byte = 8 / bits;
  return l.scalar(kShiftRight, l.scalar(kAdd, elements, imm(per_byte - 1)),
                  imm(std::countr_zero(per_byte)));
}

/// A wait's amount is a signed 32-bit number, so a copy of more bytes than that takes several
/// waits.
void lowerWait(Lowering& l, tpu::WaitDmaOp wait) {
  const auto waitFor = [&](Operand amount) {
    emitOnSemaphore(l, Opcode::kWait, wait, wait.getSemaphore(), amount);
  };
  if (isRegular(wait.getSemaphore())) return waitFor(imm(1));
  const RefView view = viewOf(wait.getDst(), wait);
  const int bits = isa::bitsOf(view.buffer.type.format);
  const auto sizes =
      llvm::map_to_vector(view.axes, [&](const ViewAxis& axis) { return sizeOf(l, axis); });
  int64_t known = 1;
  Operand unknown = imm(1);
  const bool may_overflow = product(view.buffer.type.shape) * std::max(bits / 8, 1) > INT32_MAX;
  for (const Operand size : sizes) {
    if (may_overflow && size.isImmediate()) {
      known *= size.asSigned();
    } else {
      unknown = l.scalar(kMul, unknown, size);
    }
  }
  if (may_overflow && unknown == imm(1)) {
    for (int64_t left = ceilDiv(known * bits, 8); left > 0; left -= INT32_MAX)
      waitFor(imm(std::min<int64_t>(left, INT32_MAX)));
    return;
  }
  if (may_overflow && known > 0) {
    l.check(Opcode::kLimitRange, unknown, imm(INT32_MAX / (known * std::max(bits / 8, 1))),
            "past tpusim's limit of 2 GiB for a copy of dynamic size");
  }
  waitFor(bytesOf(l, l.scalar(kMul, unknown, imm(known)), bits));
}

}  // namespace

bool lowerCopyOrSignal(Lowering& l, Operation* op) {
  if (auto dma = dyn_cast<tpu::EnqueueDmaOp>(op)) {
    lowerDma(l, dma);
  } else if (auto wait = dyn_cast<tpu::WaitDmaOp>(op)) {
    lowerWait(l, wait);
  } else if (auto wait = dyn_cast<tpu::SemWaitOp>(op)) {
    emitOnSemaphore(l, Opcode::kWait, op, wait.getSemaphore(), l.operand(wait.getAmount()));
  } else if (auto signal = dyn_cast<tpu::SemSignalOp>(op)) {
    lowerSignal(l, signal);
  } else if (llvm::isa<tpu::DeviceIdOp>(op)) {
    l.bind(op->getResult(0), l.compute(Opcode::kSDevice, {}));
  } else if (llvm::isa<tpu::DeviceCountOp>(op)) {
    l.bind(op->getResult(0), l.compute(Opcode::kSDevices, {}));
  } else if (llvm::isa<tpu::CoreIdOp>(op)) {
    l.bind(op->getResult(0), ownCore(l));
  } else if (llvm::isa<tpu::CoreCountOp>(op)) {
    l.bind(op->getResult(0), imm(l.program().cores));
  } else if (auto read = dyn_cast<tpu::SemReadOp>(op)) {
    l.emit(Opcode::kFence, {});
    l.bind(read, l.emit(Opcode::kSemRead, semaphoreOperands(l, read.getSemaphore(), op)));
  } else {
    return false;
  }
  return true;
}

}  // namespace tpusim::compiler
