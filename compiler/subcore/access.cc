// A vector subcore's loads and stores, and the operations that need a vector to be in memory.
#include "compiler/common/diagnostics.h"
#include "compiler/common/types.h"
#include "compiler/subcore/vregs.h"

namespace tpusim::compiler {
namespace {

/// The memory of one vreg of an access, and which of its lanes take part.
struct Reach {
  Value box;
  Value mask;
  Value positions;
  int count;
};
using Reaches = SmallVector<Reach>;

/// A vector of lower rank than its reference lies along the last axes.
Reaches reachesOf(VregBuilder& b, Value ref, ValueRange indices, const Shape& shape) {
  const auto type = cast<MemRefType>(ref.getType());
  const auto origin = llvm::map_to_vector(indices, [&](Value index) {
    return b.createOrFold<arith::IndexCastOp>(b.getI32Type(), index);
  });
  Reaches reaches;
  b.forEachVreg(shape, [&](const Index& first, int count) {
    SmallVector<Value> starts = origin;
    for (const auto [start, offset] : llvm::zip(llvm::reverse(starts), llvm::reverse(first)))
      start = b.add(start, b.number(offset));
    SmallVector<int64_t> sizes(type.getRank(), 1);
    sizes.back() = count;
    reaches.push_back({tpu::SliceOp::create(b, type.clone(sizes), ref, starts, ValueRange()),
                       b.allLanes(), nullptr, count});
  });
  return reaches;
}

/// A masked access is compressed: the selected lanes take consecutive elements of memory.
template <typename Op>
Reaches plainReachesOf(VregBuilder& b, Op op, Type value) {
  if (llvm::any_of(op.getStrides(), [](int32_t stride) { return stride != 1; }))
    unsupported(op, "a strided access on a SparseCore");
  Reaches reaches = reachesOf(b, op.getBase(), op.getIndices(), shapeOf(value));
  if (op.getMask()) reaches.front().mask = b.onlyVregOf(op.getMask(), op);
  return reaches;
}

template <typename Op>
Reaches indexedReachesOf(VregBuilder& b, Op op) {
  Reaches reaches;
  b.forEachVreg(shapeOf(op.getValue().getType()), [&](const Index& /*first*/, int count) {
    const size_t number = reaches.size();
    Value positions = b.words(0);
    for (const auto [indices, size] : llvm::zip(op.getIndices(), op.getBase().getType().getShape()))
      positions = b.add(b.mul(positions, b.words(size)), b.of(indices).parts[number]);
    reaches.push_back({op.getBase(), op.getMask() ? b.of(op.getMask()).parts[number] : b.allLanes(),
                       positions, count});
  });
  return reaches;
}

void load(VregBuilder& b, Value result, const Reaches& reaches) {
  if (isMask(result.getType())) unsupported(result.getDefiningOp(), "booleans in memory");
  b.bind(result, llvm::map_to_vector(reaches, [&](const Reach& reach) -> Value {
           return tpu::LoadLanesOp::create(b, b.vregType(result.getType()), reach.box, reach.mask,
                                           reach.positions, reach.count);
         }));
}

void store(VregBuilder& b, const Vregs& value, const Reaches& reaches, bool adds) {
  for (const auto& [vreg, reach] : llvm::zip(value.parts, reaches))
    tpu::StoreLanesOp::create(b, reach.box, vreg, reach.mask, reach.positions, reach.count, adds);
}

/// A new buffer in the subcore's VMEM that holds the vector. A mask becomes words.
Value inMemory(VregBuilder& b, Value vector) {
  Vregs value = b.of(vector);
  if (isMask(vector.getType()))
    value = b.map(value, [&](Value mask) {
      return arith::ExtUIOp::create(b, b.vregType(b.getI32Type()), mask);
    });
  const auto space =
      b.getAttr<tpu::MemorySpaceAttr>(tpu::MemorySpace::vmem, tpu::CoreType::sc_vector_subcore);
  const auto type =
      MemRefType::get({value.shape.data(), value.shape.size()},
                      mlir::getElementTypeOrSelf(value.parts.front()), mlir::AffineMap(), space);
  const Value buffer = tpu::AllocOp::create(b, type, "vector", isa::nameOf(isa::Role::kInternal));
  const SmallVector<Value> corner(type.getRank(), arith::ConstantIndexOp::create(b, 0));
  store(b, value, reachesOf(b, buffer, corner, value.shape), /*adds=*/false);
  return buffer;
}

}  // namespace

bool splitAccess(VregBuilder& b, Operation* op) {
  if (auto plain = dyn_cast<tpu::VectorLoadOp>(op)) {
    load(b, plain, plainReachesOf(b, plain, plain.getType()));
  } else if (auto plain = dyn_cast<tpu::VectorStoreOp>(op)) {
    store(b, b.of(plain.getValue()), plainReachesOf(b, plain, plain.getValue().getType()),
          plain.getAdd());
  } else if (auto indexed = dyn_cast<tpu::IndexedLoadOp>(op)) {
    load(b, indexed, indexedReachesOf(b, indexed));
  } else if (auto indexed = dyn_cast<tpu::IndexedStoreOp>(op)) {
    store(b, b.of(indexed.getValue()), indexedReachesOf(b, indexed), indexed.getAdd());
  } else if (auto copy = dyn_cast<tpu::EnqueueIndirectDmaOp>(op)) {
    mlir::IRMapping operands;
    operands.map(copy.getOffsets(), inMemory(b, copy.getOffsets()));
    b.clone(*op, operands);
  } else if (auto log = dyn_cast<tpu::LogOp>(op);
             log && log.getInputs().size() == 1 && !log.getFormatted()) {
    const Value printed = log.getInputs().front();
    tpu::LogBufferOp::create(b, inMemory(b, printed),
                             cast<VectorType>(printed.getType()).getShape(), log.getTag());
  } else {
    return false;
  }
  return true;
}

}  // namespace tpusim::compiler
