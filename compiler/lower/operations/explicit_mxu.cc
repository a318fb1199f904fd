// The operations with which a kernel drives an MXU by itself. Results wait in accumulators if the
// MXU has any, and otherwise in a queue.
//
// An accumulator's address counts vregs. That is assumed: it fits the `mrb` numbers in public
// dumps, and JAX's own test, whose address 128 would lie beyond 128 accumulators of whole rows.
#include "compiler/common/diagnostics.h"
#include "compiler/common/types.h"
#include "compiler/lower/lowering.h"
#include "isa/timing.h"

namespace tpusim::compiler {
namespace {

class ExplicitMxu {
 public:
  ExplicitMxu(Lowering& lowering, Operation* op, uint32_t unit)
      : l_(lowering), mxu_(lowering.chip().mxu), op_(op), unit_(static_cast<int>(unit)) {
    require(std::cmp_less(unit, mxu_.count), fmt::format("has {} MXUs", mxu_.count));
  }

  void push(tpu::PushRhsOp op) {
    const Tiles& rhs = l_.tiles(op.getRhs());
    const Format format = formatIn(mxu_.push, op.getRhs());
    if (isa::bitsOf(format) < 8) unsupported(op, "driving the MXU by hand with 4-bit weights");
    require(rhs.shape() == Shape{mxu_.side, mxu_.side},
            fmt::format("takes weights of {0} by {0}", mxu_.side));
    for (int64_t row = 0; row < rhs.grid()[0]; ++row) {
      l_.emit(op.getTranspose() ? Opcode::kMatPushXpose : Opcode::kMatPush,
              rowOf(rhs, row, staging(op.getStagingRegister())), format, unit_);
    }
  }

  void accumulate(tpu::AccumulateLhsOp op) {
    const Tiles& lhs = l_.tiles(op.getLhs());
    const Format format = formatIn(mxu_.multiply, op.getLhs());
    checkSums(lhs, op.getAcc());
    latch(op.getLoadStagedRhs());
    for (int64_t row = 0; row < lhs.grid()[0]; ++row)
      l_.emit(Opcode::kMatMulAcc,
              rowOf(lhs, row, imm(op.getAcc() + row * isa::productVregs(l_.chip(), format))),
              format, unit_);
  }

  void pop(tpu::PopSumsOp op) {
    Tiles sums = l_.resultOf(op);
    checkSums(sums, op.getAcc());
    for (int64_t address = op.getAcc(); Operand& vreg : sums.vregs)
      vreg = l_.emit(Opcode::kPopAcc, {imm(address++)}, Format::kNone, unit_);
    l_.bind(op, sums);
  }

  void queue(tpu::QueueLhsOp op) {
    Lowering::Queued& queued = queueInThisBlock("MatmulLhsFifoOp");
    const Tiles& lhs = l_.tiles(op.getLhs());
    const Format format = formatIn(mxu_.multiply, op.getLhs());
    checkRows(lhs);
    queued.vregs += lhs.grid()[0] * isa::productVregs(l_.chip(), format);
    // The real depth is not public. In JAX's tests, the results of this many rows overflow it.
    constexpr int kTooManyRows = 512;
    const int too_many = kTooManyRows / l_.chip().sublanes * mxu_.side / isa::TensorCore::kLanes;
    if (queued.vregs >= std::min(mxu_.queue_depth, too_many))
      refuse(op, "", "Cannot schedule FIFO push instruction when the FIFO is full.",
             "Pop results first.");
    latch(op.getLoadStagedRhs());
    for (int64_t row = 0; row < lhs.grid()[0]; ++row) {
      isa::Operands operands = rowOf(lhs, row, {});
      operands.pop_back();
      l_.emit(Opcode::kMatMul, operands, format, unit_);
    }
  }

  void pop(tpu::PopQueuedOp op) {
    Lowering::Queued& queued = queueInThisBlock("MatmulPopFifoOp");
    Tiles rows = l_.resultOf(op);
    checkRows(rows);
    queued.vregs -= std::ssize(rows.vregs);
    if (queued.vregs < 0)
      refuse(op, "", "Cannot schedule FIFO pop instruction when the FIFO is empty.",
             "Pop only the rows that were multiplied.");
    for (Operand& vreg : rows.vregs) vreg = l_.emit(Opcode::kPopMat, {}, Format::kNone, unit_);
    l_.bind(op, rows);
  }

 private:
  Lowering::Queued& queueInThisBlock(const char* name) {
    if (mxu_.accumulators > 0) {
      refuse(op_, "",
             fmt::format(
                 "{} not supported on TPU generations >= 7. On {}, results stay in accumulators.",
                 name, l_.chip().name),
             "Use pltpu.matmul_acc_lhs and pltpu.matmul_pop.");
    }
    Lowering::Queued& queued = l_.mxu_queues[unit_];
    const size_t block = l_.program().blocks.size();
    if (queued.vregs > 0 && queued.block != block)
      unsupported(op_, "results that wait in an MXU's queue across a branch, a copy or a wait");
    queued.by = op_;
    queued.block = block;
    return queued;
  }

  void latch(std::optional<uint32_t> staged) {
    if (staged) l_.emit(Opcode::kMatLatch, {staging(*staged)}, Format::kNone, unit_);
  }

  void require(bool condition, const std::string& fact, const std::string& code = "") const {
    if (!condition)
      refuse(op_, code,
             fmt::format("this MXU operation is not possible: {} {}", l_.chip().name, fact),
             "Change the operation to fit, or use jnp.dot.");
  }

  Format formatIn(const EnumArray<Format, int>& intervals, Value operand) const {
    const Format format = formatOf(operand.getType(), op_);
    require(intervals[format] > 0, fmt::format("does not multiply {}", isa::nameOf(format)),
            "E2001");
    return format;
  }

  Operand staging(uint32_t number) const {
    require(number < isa::kStagingRegisters,
            fmt::format("has {} staging registers in each MXU", isa::kStagingRegisters));
    return imm(number);
  }

  void checkRows(const Tiles& tiles) const {
    const Shape& shape = tiles.shape();
    require(shape[1] == mxu_.side && shape[0] % tiles.layout().strips() == 0,
            fmt::format("takes {} columns, and a multiple of {} rows", mxu_.side,
                        tiles.layout().strips()));
  }

  void checkSums(const Tiles& tiles, int64_t address) const {
    if (mxu_.accumulators == 0) {
      refuse(op_, "",
             fmt::format("MatmulAccLhsOp not supported on TPU generations < 7. {} has no "
                         "accumulators in its MXUs.",
                         l_.chip().name),
             "Use jnp.dot.");
    }
    checkRows(tiles);
    const Shape& shape = tiles.shape();
    const int vregs = isa::accumulatorVregs(l_.chip());
    require(address + product(shape) / isa::TensorCore::kLanes / l_.chip().sublanes <= vregs,
            fmt::format("has accumulators for {} vregs in each MXU", vregs));
  }

  static isa::Operands rowOf(const Tiles& tiles, int64_t row, Operand last) {
    return {tiles.at({row, 0}), tiles.grid()[1] > 1 ? tiles.at({row, 1}) : Operand(), last};
  }

  Lowering& l_;
  const isa::Generation::Mxu& mxu_;
  Operation* op_;
  int unit_;
};

}  // namespace

void requireEmptyMxuQueues(const Lowering& lowering) {
  for (const auto& [unit, queued] : lowering.mxu_queues) {
    if (queued.vregs == 0) continue;
    refuse(queued.by, "",
           fmt::format("the kernel ends with {} vregs in the result FIFO of MXU {}.", queued.vregs,
                       unit),
           "Pop them all.");
  }
}

bool lowerExplicitMxu(Lowering& lowering, Operation* op) {
  if (auto push = dyn_cast<tpu::PushRhsOp>(op)) {
    // An ordinary matmul may use any MXU, staging register and accumulator, so it cannot be mixed
    // with explicit use.
    op->getParentOfType<func::FuncOp>().walk([](tpu::MatmulOp matmul) {
      unsupported(matmul, "a dot product in a kernel that also drives the MXU itself");
    });
    ExplicitMxu(lowering, op, push.getMxuIndex()).push(push);
  } else if (auto accumulate = dyn_cast<tpu::AccumulateLhsOp>(op)) {
    ExplicitMxu(lowering, op, accumulate.getMxuIndex()).accumulate(accumulate);
  } else if (auto pop = dyn_cast<tpu::PopSumsOp>(op)) {
    ExplicitMxu(lowering, op, pop.getMxuIndex()).pop(pop);
  } else if (auto queue = dyn_cast<tpu::QueueLhsOp>(op)) {
    ExplicitMxu(lowering, op, queue.getMxuIndex()).queue(queue);
  } else if (auto pop = dyn_cast<tpu::PopQueuedOp>(op)) {
    ExplicitMxu(lowering, op, pop.getMxuIndex()).pop(pop);
  } else {
    return false;
  }
  return true;
}

}  // namespace tpusim::compiler
