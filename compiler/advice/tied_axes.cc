#include "compiler/advice/tied_axes.h"

#include "compiler/common/types.h"

namespace tpusim::compiler {
namespace {

int64_t rankOf(Value value) { return std::ssize(shapeOf(value.getType())); }
int64_t sizeOf(TiedAxes::Axis axis) { return shapeOf(axis.first.getType())[axis.second]; }

SmallVector<int64_t> longAxesOf(Value value) {
  return llvm::to_vector(llvm::make_filter_range(
      llvm::seq(rankOf(value)), [&](int64_t axis) { return sizeOf({value, axis}) > 1; }));
}

}  // namespace

TiedAxes::TiedAxes(func::FuncOp kernel) {
  kernel.getBody().walk([&](Operation* op) { visit(op); });
}

SmallVector<TiedAxes::Axis> TiedAxes::tiedTo(Axis axis) const {
  if (!classes_.contains(axis)) return {axis};
  return SmallVector<Axis>(classes_.findLeader(axis), classes_.member_end());
}

void TiedAxes::tie(Axis a, Axis b) {
  if (sizeOf(a) > 1 && sizeOf(a) == sizeOf(b)) classes_.unionSets(a, b);
}

/// Ties the axes of two values, pairing them from the last as a broadcast does.
void TiedAxes::tieAll(Value a, Value b) {
  for (int64_t back = 1; back <= std::min(rankOf(a), rankOf(b)); ++back)
    tie({a, rankOf(a) - back}, {b, rankOf(b) - back});
}

void TiedAxes::tieAccess(Value vector, Value ref) {
  tieAll(vector, ref);
  for (int64_t axis = 0; axis < rankOf(ref); ++axis) {
    const int64_t own = axis + rankOf(vector) - rankOf(ref);
    if (own >= 0 && sizeOf({vector, own}) == sizeOf({ref, axis})) continue;
    fixed_.insert({ref, axis});
    fixed_.insert({vector, own});
  }
}

void TiedAxes::fixAll(Operation* op) {
  for (const Value value : llvm::concat<Value>(op->getOperands(), op->getResults())) {
    for (int64_t axis = 0; axis < rankOf(value); ++axis) fixed_.insert({value, axis});
  }
}

void TiedAxes::visit(tpu::MatmulOp matmul) {
  const tpu::DotDimensionsAttr axes = matmul.getDimensions();
  for (const auto [left, right] : llvm::zip(axes.getLhsContracting(), axes.getRhsContracting())) {
    tie({matmul.getLhs(), left}, {matmul.getRhs(), right});
    reduced_.insert({matmul.getLhs(), left});
  }
  for (const auto [left, right] : llvm::zip(axes.getLhsBatch(), axes.getRhsBatch()))
    tie({matmul.getLhs(), left}, {matmul.getRhs(), right});
  for (int64_t axis = 0; axis < rankOf(matmul); ++axis)
    tie({matmul, axis},
        {matmul.getOperand(axes.getOrder()[2 * axis]), axes.getOrder()[2 * axis + 1]});
  tieAll(matmul, matmul.getAcc());
}

void TiedAxes::visit(vector::ShapeCastOp reshape) {
  const SmallVector<int64_t> from = longAxesOf(reshape.getSource());
  const SmallVector<int64_t> to = longAxesOf(reshape);
  if (!llvm::equal(from, to, [&](int64_t a, int64_t b) {
        return sizeOf({reshape.getSource(), a}) == sizeOf({reshape, b});
      }))
    return fixAll(reshape);
  for (const auto [a, b] : llvm::zip(from, to)) tie({reshape.getSource(), a}, {reshape, b});
}

void TiedAxes::visit(Operation* op) {
  llvm::TypeSwitch<Operation*>(op)
      .Case<tpu::MatmulOp, vector::ShapeCastOp>([&](auto own) { visit(own); })
      .Case([&](vector::LoadOp load) { tieAccess(load, load.getBase()); })
      .Case([&](tpu::VectorStoreOp store) {
        tieAccess(store.getValue(), store.getBase());
        if (store.getMask()) tieAll(store.getValue(), store.getMask());
      })
      .Case([&](vector::BroadcastOp broadcast) { tieAll(broadcast, broadcast.getSource()); })
      .Case([&](tpu::TransposeOp transpose) {
        for (const auto [axis, source] : llvm::enumerate(transpose.getPermutation()))
          tie({transpose, axis}, {transpose.getInput(), source});
      })
      .Case([&](vector::MultiDimReductionOp reduction) {
        for (int64_t axis = 0, kept = 0; axis < rankOf(reduction.getSource()); ++axis) {
          if (reduction.isReducedDim(axis)) {
            reduced_.insert({reduction.getSource(), axis});
          } else {
            tie({reduction.getSource(), axis}, {reduction, kept++});
          }
        }
        tieAll(reduction, reduction.getAcc());
      })
      .Case([&](tpu::IotaOp iota) {
        for (const int64_t axis : iota.getDimensions()) fixed_.insert({iota, axis});
      })
      .Case([&](arith::ConstantOp constant) {
        if (!constantCodeOf(constant)) fixAll(constant);
      })
      .Case([&](scf::ForOp loop) {
        for (const auto [result, first, carried] :
             llvm::zip(loop.getResults(), loop.getInitArgs(), loop.getRegionIterArgs())) {
          tieAll(result, first);
          tieAll(result, carried);
        }
      })
      .Case([&](scf::YieldOp yield) {
        if (!llvm::isa<scf::ForOp, scf::IfOp>(yield->getParentOp())) return fixAll(yield);
        for (const auto [value, result] :
             llvm::zip(yield.getOperands(), yield->getParentOp()->getResults()))
          tieAll(value, result);
      })
      .Case([](scf::IfOp) {})
      .Default([&](Operation*) {
        if (!isElementwise(op)) return fixAll(op);
        for (const Value operand : op->getOperands()) tieAll(op->getResult(0), operand);
      });
}

}  // namespace tpusim::compiler
