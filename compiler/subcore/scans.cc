// Operations across a subcore's lanes. Each has an instruction for one vreg, and a row of several
// vregs passes its result so far from each to the next.
#include "compiler/common/diagnostics.h"
#include "compiler/common/types.h"
#include "compiler/subcore/vregs.h"

namespace tpusim::compiler {
namespace {

using tpu::ReductionKind;

/// The word type in which a vreg is scanned. Narrow integers are taken as unsigned, as wide ones
/// are.
Value widened(VregBuilder& b, Value vreg) {
  const Type element = mlir::getElementTypeOrSelf(vreg);
  if (element.getIntOrFloatBitWidth() == 32) return vreg;
  if (element.isFloat()) return arith::ExtFOp::create(b, b.vregType(b.getF32Type()), vreg);
  return arith::ExtUIOp::create(b, b.vregType(b.getI32Type()), vreg);
}

Value narrowed(VregBuilder& b, Value vreg, Type type) {
  if (vreg.getType() == b.vregType(type)) return vreg;
  if (mlir::getElementTypeOrSelf(type).isFloat())
    return arith::TruncFOp::create(b, b.vregType(type), vreg);
  return arith::TruncIOp::create(b, b.vregType(type), vreg);
}

Value scanned(VregBuilder& b, Value vreg, ReductionKind kind, Value mask) {
  return tpu::ScanOp::create(b, vreg.getType(), vreg, kind, mask);
}

Value combined(VregBuilder& b, ReductionKind kind, Value left, Value right) {
  using enum vector::CombiningKind;
  const bool is_float = mlir::getElementTypeOrSelf(left).isFloat();
  vector::CombiningKind how = ADD;
  if (llvm::is_contained({ReductionKind::max, ReductionKind::maxf, ReductionKind::maxui}, kind))
    how = is_float ? MAXIMUMF : MAXUI;
  if (llvm::is_contained({ReductionKind::min, ReductionKind::minf, ReductionKind::minui}, kind))
    how = is_float ? MINIMUMF : MINUI;
  if (kind == ReductionKind::maxsi || kind == ReductionKind::minsi)
    how = kind == ReductionKind::maxsi ? MAXSI : MINSI;
  return vector::makeArithReduction(b, b.getLoc(), how, left, right);
}

void split(VregBuilder& b, tpu::ScanOp op) {
  const Vregs& input = b.of(op.getInput());
  const auto axis = op->getAttrOfType<mlir::IntegerAttr>("dimension");
  const bool is_masked = op.getMask() && constantCodeOf(op.getMask()) != 1;
  // A masked minimum passes its input through before the first selected lane, and such a value must
  // not be carried into the next vreg.
  if ((axis && axis.getInt() + 1 != std::ssize(input.shape)) ||
      (is_masked && op.getKind() != ReductionKind::sum && b.vregsPerRow(input.shape) > 1))
    unsupportedOperation(op);
  SmallVector<Value> parts;
  Value previous;
  b.forEachVreg(input.shape, [&](const Index& first, int /*count*/) {
    const Value mask = is_masked ? b.of(op.getMask()).parts[parts.size()] : Value();
    const Value own = scanned(b, widened(b, input.parts[parts.size()]), op.getKind(), mask);
    previous = first.back() == 0
                   ? own
                   : combined(b, op.getKind(), b.spreadLane(previous, b.lanes - 1), own);
    parts.push_back(narrowed(b, previous, op.getType()));
  });
  b.bind(op, parts);
}

void split(VregBuilder& b, tpu::ScanCountOp op) {
  const Value mask = b.onlyVregOf(op.getMask(), op);
  auto scan = tpu::ScanCountOp::create(b, mask.getType(), b.vregType(b.getI32Type()), mask,
                                       widened(b, b.onlyVregOf(op.getValues(), op)));
  b.bind(op.getIsLast(), {scan.getIsLast()});
  b.bind(op.getCounts(), {scan.getCounts()});
}

void split(VregBuilder& b, tpu::SortOp op) {
  const Value keys = b.onlyVregOf(op.getKeys(), op);
  const Value mask = op.getMask() ? b.onlyVregOf(op.getMask(), op) : b.allLanes();
  const Value order =
      tpu::SortLanesOp::create(b, b.vregType(b.getI32Type()), keys, mask, op.getDescending());
  b.bind(op.getSortedMask(), {b.permute(mask, order)});
  b.bind(op.getSortedKeys(), {b.permute(keys, order)});
  b.bind(op.getSortedValues(), {b.permute(b.onlyVregOf(op.getValues(), op), order)});
}

/// For each row of a mask, a vreg with its count of set lanes in every lane, or else its first set
/// lane. Without any, that is the length of the row.
SmallVector<Value> reduceMask(VregBuilder& b, const Vregs& mask, ReductionKind kind,
                              Operation* op) {
  const bool counts = kind == ReductionKind::sum;
  if (!counts && kind != ReductionKind::find_first_set) unsupportedOperation(op);
  const ReductionKind how = counts ? kind : ReductionKind::minui;
  SmallVector<Value> rows;
  b.forEachVreg(mask.shape, [&](const Index& first, int count) {
    const Value is_set = mask.parts[b.vregAt(mask.shape, first)];
    const Value words = counts ? widened(b, is_set)
                               : b.select(is_set, b.add(b.laneNumbers(), b.words(first.back())),
                                          b.words(mask.shape.back()));
    const Value own = b.spreadLane(scanned(b, words, how, Value()), count - 1);
    rows.push_back(first.back() == 0 ? own : combined(b, how, rows.pop_back_val(), own));
  });
  return rows;
}

void split(VregBuilder& b, tpu::AllReduceOp op) {
  const Vregs& mask = b.of(op.getInput());
  if (op.getDim() + 1 != mask.shape.size()) unsupportedOperation(op);
  SmallVector<Value> parts;
  for (const Value row : reduceMask(b, mask, op.getKind(), op))
    parts.append(b.vregsPerRow(mask.shape), row);
  b.bind(op, parts);
}

void split(VregBuilder& b, tpu::ReduceIndexOp op) {
  const Vregs& mask = b.of(op.getInput());
  if (!isMask(op.getInput().getType()) || op.getAxis() + 1 != mask.shape.size())
    unsupportedOperation(op);
  Vregs rows{mask.shape, reduceMask(b, mask, op.getKind(), op)};
  rows.shape.back() = 1;
  const auto sourceOf = [&](Index element) {
    element.push_back(0);
    return VregBuilder::Source{&rows, element};
  };
  b.bind(op, b.assemble(shapeOf(op.getType()), sourceOf).parts);
}

}  // namespace

bool splitScan(VregBuilder& builder, Operation* op) {
  return llvm::TypeSwitch<Operation*, bool>(op)
      .Case<tpu::ScanOp, tpu::ScanCountOp, tpu::SortOp, tpu::AllReduceOp, tpu::ReduceIndexOp>(
          [&](auto known) {
            split(builder, known);
            return true;
          })
      .Default(false);
}

}  // namespace tpusim::compiler
