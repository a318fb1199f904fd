// Lowers the operations that only a SparseCore's subcores have. After `tpu-split-subcore-vectors`,
// each vector is one vreg.
#include "compiler/common/diagnostics.h"
#include "compiler/common/types.h"
#include "compiler/lower/operations/addressing.h"

namespace tpusim::compiler {
namespace {

/// The vreg of a vector, or an absent operand for a null value.
Operand vregOf(Lowering& l, Value vector) {
  return vector ? l.tiles(vector).vregs.front() : Operand();
}

void bindVreg(Lowering& l, Value vector, Operand vreg) {
  const Shape shape = shapeOf(vector.getType());
  const int bits = bitsOf(vector.getType(), vector.getDefiningOp());
  l.bind(vector,
         Tiles(shape, Layout::native(bits, l.chip().sublanes, Layout::uprightAxes(shape)), vreg));
}

Operand lanesOf(Lowering& l) { return imm(l.chip().sparse_core.lanes); }

/// The format in which a store or a copy adds to `ref`.
Format formatOfSums(Value ref, Operation* op) {
  const Format format = formatOf(ref.getType(), op);
  if (isa::isFloat(format) && format != Format::kF32 && format != Format::kBf16)
    unsupported(op, fmt::format("adding {} in memory", isa::nameOf(format)));
  return format;
}

/// Lowers a store of `value`, or a load if `value` is null.
template <typename Op>
isa::Operands laneOperandsOf(Lowering& l, Op op, Value value) {
  const RefView view = viewOf(op.getBox(), op);
  if (!isa::isSparseCoreVmem(view.buffer.space))
    unsupported(op, "a vector access outside a subcore's VMEM");
  if (value) l.claimMemory(view);
  isa::Operands operands{l.bufferFor(view.root)};
  llvm::append_range(operands, boxOf(l, view));
  if (value) operands.push_back(vregOf(l, value));
  operands.insert(operands.end(),
                  {vregOf(l, op.getMask()), vregOf(l, op.getPositions()), imm(op.getCount())});
  return operands;
}

/// Scans and sorts take integers as unsigned.
Format scannedFormatOf(Value values, Operation* op) {
  const Type element = mlir::getElementTypeOrSelf(values);
  if (!element.isF32() && !element.isInteger(32)) unsupportedOperation(op);
  return element.isF32() ? Format::kF32 : Format::kU32;
}

void lowerScan(Lowering& l, tpu::ScanOp scan) {
  using enum tpu::ReductionKind;
  const tpu::ReductionKind kind = scan.getKind();
  Opcode opcode = Opcode::kVScanAdd;
  if (llvm::is_contained({max, maxf, maxsi, maxui}, kind)) {
    opcode = Opcode::kVScanMax;
  } else if (llvm::is_contained({min, minf, minsi, minui}, kind)) {
    opcode = Opcode::kVScanMin;
  } else if (kind != sum) {
    unsupportedOperation(scan);
  }
  const Format format =
      kind == maxsi || kind == minsi ? Format::kS32 : scannedFormatOf(scan.getInput(), scan);
  const Operand mask = scan.getMask() ? vregOf(l, scan.getMask()) : isa::kAllOnes;
  bindVreg(l, scan, l.emit(opcode, {vregOf(l, scan.getInput()), mask, lanesOf(l)}, format));
}

void lowerScanCount(Lowering& l, tpu::ScanCountOp scan) {
  scannedFormatOf(scan.getValues(), scan);
  const isa::Operands operands{vregOf(l, scan.getValues()), vregOf(l, scan.getMask()), lanesOf(l)};
  bindVreg(l, scan.getCounts(), l.emit(Opcode::kVScanCount, operands));
  bindVreg(l, scan.getIsLast(), l.integer(Alu::kNe, l.emit(Opcode::kVScanLast, operands), imm(0)));
}

/// The axis of the buffer that is the view's first.
Operand rowAxisOf(const RefView& view) {
  return imm(llvm::find_if(view.axes, [](const ViewAxis& axis) { return axis.shown_as == 0; }) -
             view.axes.begin());
}

void lowerStream(Lowering& l, tpu::EnqueueIndirectDmaOp copy) {
  const RefView source = viewOf(copy.getSource(), copy);
  const RefView target = viewOf(copy.getTarget(), copy);
  // The types decide, because a subcore's stripe of shared VMEM counts as its own.
  const bool scatters = spaceOf(copy.getSource().getType(), copy) == isa::Space::kSubcoreVmem;
  if (scatters == (spaceOf(copy.getTarget().getType(), copy) == isa::Space::kSubcoreVmem))
    refuse(copy, "", "a gather or a scatter must have a vector subcore's VMEM at just one end.",
           "Copy by way of shared VMEM.");
  l.claimMemory(target);
  isa::Operands operands = boxOf(l, source);
  llvm::append_range(operands, boxOf(l, target));
  llvm::append_range(operands, semaphoreOperands(l, copy.getSemaphore(), copy));
  llvm::append_range(operands, boxOf(l, viewOf(copy.getOffsets(), copy)));
  const Value skipped = copy.getOffsetFilter();
  operands.insert(operands.end(), {rowAxisOf(source), rowAxisOf(target), imm(scatters ? 1 : 0),
                                   skipped ? l.operand(skipped) : imm(0), imm(skipped ? 1 : 0)});
  if (copy.getAdd()) {
    l.emit(Opcode::kStreamAdd, operands, formatOfSums(copy.getTarget(), copy));
  } else {
    l.emit(Opcode::kStream, operands);
  }
}

void lowerFetchAndAdd(Lowering& l, tpu::FetchAndAddOp fetch) {
  RefView view = viewOf(fetch.getBase(), fetch);
  for (ViewAxis& axis : view.axes) {
    if (axis.shown_as >= 0) axis.terms.push_back({fetch.getIndices()[axis.shown_as], axis.over});
    axis.size = 1;
  }
  requireInBounds(l, view);
  const Address address = elementAddress(l, view);
  const Operand old =
      l.ownBuffer({.name = "fetched", .space = isa::Space::kSmem, .type = {Format::kS32, {1}}});
  // The fence makes the subcores' additions take effect in the order of their cycles.
  l.emit(Opcode::kFence, {});
  l.emit(Opcode::kFetchAndAdd,
         {address.buffer, l.scalar(Alu::kAdd, address.base, imm(address.offset)),
          l.operand(fetch.getValue()), l.operand(fetch.getCoreId()), old});
  l.bind(fetch, l.emit(Opcode::kSLoad, {old, imm(0), imm(0)}));
}

}  // namespace

bool lowerSubcoreOperation(Lowering& l, Operation* op) {
  if (!isOnSubcore(op)) return false;
  if (auto load = dyn_cast<tpu::LoadLanesOp>(op)) {
    bindVreg(l, load, l.emit(Opcode::kVLoadLanes, laneOperandsOf(l, load, Value())));
  } else if (auto store = dyn_cast<tpu::StoreLanesOp>(op)) {
    l.emit(store.getAdd() ? Opcode::kVAddToLanes : Opcode::kVStoreLanes,
           laneOperandsOf(l, store, store.getValue()),
           store.getAdd() ? formatOfSums(store.getBox(), op) : Format::kNone);
  } else if (auto digits = dyn_cast<tpu::LaneDigitsOp>(op)) {
    const auto both = static_cast<int64_t>(digits.getDigits());
    bindVreg(l, digits, l.compute(Opcode::kVLaneDigits, {imm(both), imm(both >> 32)}));
  } else if (auto permute = dyn_cast<tpu::PermuteLanesOp>(op)) {
    bindVreg(l, permute,
             l.compute(Opcode::kVPermuteLanes, {vregOf(l, permute.getValues()),
                                                vregOf(l, permute.getNumbers()), lanesOf(l)}));
  } else if (auto sort = dyn_cast<tpu::SortLanesOp>(op)) {
    bindVreg(l, sort,
             l.emit(Opcode::kVSort,
                    {vregOf(l, sort.getKeys()), vregOf(l, sort.getMask()), lanesOf(l),
                     imm(sort.getDescending() ? 1 : 0)},
                    scannedFormatOf(sort.getKeys(), op)));
  } else if (auto scan = dyn_cast<tpu::ScanOp>(op)) {
    lowerScan(l, scan);
  } else if (auto scan = dyn_cast<tpu::ScanCountOp>(op)) {
    lowerScanCount(l, scan);
  } else if (auto copy = dyn_cast<tpu::EnqueueIndirectDmaOp>(op)) {
    lowerStream(l, copy);
  } else if (auto fetch = dyn_cast<tpu::FetchAndAddOp>(op)) {
    lowerFetchAndAdd(l, fetch);
  } else {
    return false;
  }
  return true;
}

}  // namespace tpusim::compiler
