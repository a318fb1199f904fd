#include "compiler/program/partition/local_operation.h"

namespace tpusim::program {
namespace {

using hlo::Direction;

/// `sizes`, with the result's local size wherever an axis is split.
Sizes withLocalSizes(ArrayRef<int64_t> sizes, ArrayRef<int64_t> local, const Sharding& sharding) {
  Sizes all(sizes);
  for (const auto [size, own, axes] : llvm::zip(all, local, sharding)) {
    if (!axes.empty()) size = own;
  }
  return all;
}

/// Indices into a table's whole axis, as indices into this device's part of it.
Value localIndices(ArrayBuilder& b, const Mesh& mesh, Value indices, const Axes& axes,
                   int64_t part) {
  return b.map("subtract", {indices, b.broadcast(b.perDevice(mesh.offsetsAlong(axes, part)),
                                                 shapeOf(indices))});
}

Value wordsOf(ArrayBuilder& b, Value indices) {
  return b.convert(
      elementOf(indices).isUnsignedInteger(32) ? b.map("minimum", indices, INT32_MAX) : indices,
      b.getI32Type());
}

/// A device gives zeros for the indices that fall in another's part of the table.
Value makeGatherLocal(ArrayBuilder& b, hlo::GatherOp gather, const Mesh& mesh,
                      const Sharding& table) {
  const hlo::LookupAxes axes = hlo::axesOf(gather);
  Sizes sizes(gather.getSliceSizes());
  for (const int64_t axis : hlo::freeAxes(std::ssize(sizes), axes.collapsed, axes.table_batch)) {
    if (!table[axis].empty()) sizes[axis] = shapeOf(gather.getInput())[axis];
  }
  gather.setSliceSizes(sizes);
  if (axes.indexed.size() != 1 || table[axes.indexed[0]].empty() ||
      !llvm::is_contained(axes.collapsed, axes.indexed[0]))
    return gather;

  const Axes& along = table[axes.indexed[0]];
  const int64_t part = shapeOf(gather.getInput())[axes.indexed[0]];
  const Value clamped = b.clamp(wordsOf(b, gather.getIndices()), 0,
                                static_cast<double>(part * mesh.partsOf(along) - 1));
  const Value local = localIndices(b, mesh, clamped, along, part);
  gather.getIndicesMutable().set(local);
  const Value is_own =
      b.reshape(b.compare(Direction::EQ, local, b.clamp(local, 0, static_cast<double>(part - 1))),
                pick(shapeOf(local), hlo::freeAxes(rankOf(local), axes.index_vector, {})));
  b.setInsertionPointAfter(gather);
  return b.select(
      b.broadcast(is_own, shapeOf(gather), hlo::freeAxes(rankOf(gather), axes.window, {})), gather,
      b.splatLike(0, gather));
}

/// A scatter drops the indices that fall outside its table anyway.
void makeScatterLocal(ArrayBuilder& b, hlo::ScatterOp scatter, const Mesh& mesh,
                      const Sharding& table, const Axes& summed) {
  scatter->setOperand(0, onFirstDevice(b, mesh, scatter.getOperand(0), summed));
  for (const int64_t axis : hlo::axesOf(scatter).indexed) {
    if (!table[axis].empty())
      scatter->setOperand(1, localIndices(b, mesh, wordsOf(b, scatter.getOperand(1)), table[axis],
                                          shapeOf(scatter.getOperand(0))[axis]));
  }
}

Value makeIotaLocal(ArrayBuilder& b, hlo::IotaOp iota, const Mesh& mesh, const Sharding& sharding) {
  const auto axis = static_cast<int64_t>(iota.getIotaDimension());
  if (sharding[axis].empty()) return iota;
  const Value first = b.perDevice(mesh.offsetsAlong(sharding[axis], shapeOf(iota)[axis]));
  return b.convert(b.map("add", {b.iota(shapeOf(iota), axis), b.broadcast(first, shapeOf(iota))}),
                   elementOf(iota));
}

}  // namespace

Sharding project(const Split& split, ArrayRef<int64_t> factors) {
  Sharding sharding;
  for (const int64_t factor : factors)
    sharding.push_back(factor == Factors::kWhole ? Axes() : split[factor]);
  return sharding;
}

Axes summedAxesOf(const Split& split, const Factors& factors) {
  Axes summed;
  for (const Axes& axes : llvm::drop_begin(split, factors.result.size()))
    llvm::append_range(summed, axes);
  return summed;
}

Values makeLocal(Operation* op, const Mesh& mesh, const Factors& factors, const Split& split) {
  if (llvm::all_of(split, std::mem_fn(&Axes::empty))) return op->getResults();
  const Sharding sharding = project(split, factors.result);
  for (Value result : op->getResults())
    result.setType(
        RankedTensorType::get(localShapeOf(mesh, shapeOf(result), sharding), elementOf(result)));
  const ArrayRef<int64_t> local = shapeOf(op->getResult(0));
  ArrayBuilder b(op);
  if (auto constant = dyn_cast<hlo::ConstantOp>(op)) {
    constant.setValueAttr(
        cast<mlir::DenseElementsAttr>(constant.getValue()).resizeSplat(constant.getType()));
  } else if (auto iota = dyn_cast<hlo::IotaOp>(op)) {
    return {makeIotaLocal(b, iota, mesh, sharding)};
  } else if (auto slice = dyn_cast<hlo::SliceOp>(op)) {
    slice.setLimitIndices(withLocalSizes(slice.getLimitIndices(), local, sharding));
  } else if (auto slice = dyn_cast<hlo::DynamicSliceOp>(op)) {
    slice.setSliceSizes(local);
  } else if (auto gather = dyn_cast<hlo::GatherOp>(op)) {
    return {makeGatherLocal(b, gather, mesh, project(split, factors.operands[0]))};
  } else if (auto scatter = dyn_cast<hlo::ScatterOp>(op)) {
    makeScatterLocal(b, scatter, mesh, sharding, summedAxesOf(split, factors));
  }
  return op->getResults();
}

}  // namespace tpusim::program
