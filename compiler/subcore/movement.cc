// Operations that move a subcore's elements, or their bits, without computing on them.
#include "compiler/common/diagnostics.h"
#include "compiler/common/types.h"
#include "compiler/subcore/vregs.h"

namespace tpusim::compiler {
namespace {

using enum arith::CmpIPredicate;
using Source = VregBuilder::Source;

/// A vector of `shape` whose elements are those of `from` at the indices that `where` gives.
Vregs rearranged(VregBuilder& b, const Vregs& from, const Shape& shape,
                 llvm::function_ref<Index(Index)> where) {
  return b.assemble(shape, [&](const Index& element) { return Source{&from, where(element)}; });
}

/// The same, for the first operand and the result of `op`.
void rearrange(VregBuilder& b, Operation* op, llvm::function_ref<Index(Index)> where) {
  b.bind(op->getResult(0),
         rearranged(b, b.of(op->getOperand(0)), shapeOf(op->getResult(0).getType()), where).parts);
}

void split(VregBuilder& b, vector::BroadcastOp op) {
  if (!llvm::isa<VectorType>(op.getSourceType())) {
    const Value vreg = vector::BroadcastOp::create(b, b.vregType(op.getType()), op.getSource());
    SmallVector<Value> parts;
    b.forEachVreg(shapeOf(op.getType()),
                  [&](const Index& /*first*/, int /*count*/) { parts.push_back(vreg); });
    return b.bind(op, parts);
  }
  const Shape from = shapeOf(op.getSourceType());
  rearrange(b, op, [&](Index element) {
    element.erase(element.begin(), element.end() - std::ssize(from));
    for (size_t axis = 0; axis < from.size(); ++axis) element[axis] %= from[axis];
    return element;
  });
}

void split(VregBuilder& b, vector::ShapeCastOp op) {
  const Shape from = shapeOf(op.getSourceVectorType());
  const Shape to = shapeOf(op.getType());
  rearrange(b, op, [&](const Index& element) { return unflatten(flatten(element, to), from); });
}

void split(VregBuilder& b, vector::ExtractOp op) {
  if (op.hasDynamicPosition() ||
      llvm::any_of(op.getStaticPosition(), [](int64_t index) { return index < 0; }))
    unsupportedOperation(op);
  const Index leading(op.getStaticPosition().begin(), op.getStaticPosition().end());
  if (llvm::isa<VectorType>(op.getType())) {
    return rearrange(b, op, [&](Index element) {
      element.insert(element.begin(), leading.begin(), leading.end());
      return element;
    });
  }
  const Vregs first = rearranged(b, b.of(op.getSource()), {1},
                                 [&](const Index& /*only*/) { return Index(leading); });
  op.replaceAllUsesWith(
      vector::ExtractOp::create(b, first.parts[0], ArrayRef<int64_t>{0, 0}).getResult());
}

void split(VregBuilder& b, vector::ExtractStridedSliceOp op) {
  SmallVector<int64_t> offsets;
  op.getOffsets(offsets);
  rearrange(b, op, [&](Index element) {
    for (const auto [index, offset] : llvm::zip(element, offsets)) index += offset;
    return element;
  });
}

void split(VregBuilder& b, tpu::ConcatenateOp op) {
  const size_t axis = op.getDimension();
  const auto sourceOf = [&](const Index& element) {
    Source source{nullptr, element};
    for (const Value part : op.getSources()) {
      source.vregs = &b.of(part);
      if (source.element[axis] < source.vregs->shape[axis]) break;
      source.element[axis] -= source.vregs->shape[axis];
    }
    return source;
  };
  b.bind(op, b.assemble(shapeOf(op.getType()), sourceOf).parts);
}

void split(VregBuilder& b, tpu::IotaOp op) {
  const Shape shape = shapeOf(op.getType());
  Shape weights(shape.size(), 0);
  for (int64_t weight = 1; const int32_t axis : llvm::reverse(op.getDimensions()))
    weights[axis] = std::exchange(weight, weight * shape[axis]);
  const Value within = b.mul(b.laneNumbers(), b.words(weights.back()));
  const VectorType type = b.vregType(op.getType());
  SmallVector<Value> parts;
  b.forEachVreg(shape, [&](const Index& first, int /*count*/) {
    const Value words =
        b.add(within,
              b.words(std::inner_product(first.begin(), first.end(), weights.begin(), int64_t{0})));
    parts.push_back(type.getElementType().isIndex() ? arith::IndexCastOp::create(b, type, words)
                    : type == words.getType()       ? words
                                                    : arith::TruncIOp::create(b, type, words));
  });
  b.bind(op, parts);
}

/// Each vreg of the result tries every vreg along the axis, and keeps the lanes whose index is in
/// it.
void split(VregBuilder& b, tpu::GatherOp op) {
  if (op.getDimensions().size() != 1 || !mlir::getElementTypeOrSelf(op.getIndices()).isInteger(32))
    unsupportedOperation(op);
  const Vregs& source = b.of(op.getSource());
  const size_t axis = op.getDimensions().front();
  const bool is_along_lanes = axis + 1 == source.shape.size();
  const int64_t size = source.shape[axis];
  SmallVector<Value> parts;
  b.forEachVreg(shapeOf(op.getType()), [&](Index first, int /*count*/) {
    const Value indices =
        b.createOrFold<arith::RemUIOp>(b.of(op.getIndices()).parts[parts.size()], b.words(size));
    Value picked;
    for (size_t other = 0; other < first.size(); ++other) first[other] %= source.shape[other];
    for (first[axis] = 0; first[axis] < size; first[axis] += is_along_lanes ? b.lanes : 1) {
      Value candidate = source.parts[b.vregAt(source.shape, first)];
      if (is_along_lanes) candidate = b.permute(candidate, indices);
      picked = picked ? b.select(b.compare(uge, indices, b.words(first[axis])), candidate, picked)
                      : candidate;
    }
    parts.push_back(picked);
  });
  b.bind(op, parts);
}

/// Bitcasts a vreg to another element type of the same width.
Value retyped(VregBuilder& b, Value vreg, Type element) {
  return vreg.getType() == b.vregType(element)
             ? vreg
             : b.createOrFold<arith::BitcastOp>(b.vregType(element), vreg);
}

/// The codes of the elements, in the low bits of words.
Vregs codesOf(VregBuilder& b, Value vector) {
  const unsigned bits = cast<VectorType>(vector.getType()).getElementTypeBitWidth();
  return b.map(b.of(vector), [&](Value vreg) {
    vreg = retyped(b, vreg, b.getIntegerType(bits));
    return bits == 32 ? vreg : arith::ExtUIOp::create(b, b.vregType(b.getI32Type()), vreg);
  });
}

/// A wide element is adjacent narrow ones along `axis`, the first in its low bits.
void splitBitcast(VregBuilder& b, Operation* op, size_t axis) {
  const Value input = op->getOperand(0);
  const auto type = cast<VectorType>(op->getResult(0).getType());
  const int64_t from = cast<VectorType>(input.getType()).getElementTypeBitWidth();
  const int64_t to = type.getElementTypeBitWidth();
  if (from == to)
    return b.bind(op->getResult(0),
                  b.map(b.of(input), [&](Value vreg) { return retyped(b, vreg, type); }).parts);
  if (std::cmp_greater_equal(axis, type.getRank()) || std::min(from, to) == 1)
    unsupportedOperation(op);

  const Vregs codes = codesOf(b, input);
  const Shape shape = shapeOf(type);
  const int64_t packing = std::max(from / to, to / from);
  Vregs result;
  if (from > to) {
    SmallVector<Vregs, 4> fields;
    for (int64_t field = 0; field < packing; ++field)
      fields.push_back(b.map(codes, [&](Value word) {
        return b.createOrFold<arith::ShRUIOp>(word, b.words(field * to));
      }));
    result = b.assemble(shape, [&](Index element) {
      const Vregs* field = &fields[element[axis] % packing];
      element[axis] /= packing;
      return Source{field, element};
    });
  } else {
    for (int64_t field = 0; field < packing; ++field) {
      Vregs own = rearranged(b, codes, shape, [&](Index element) {
        element[axis] = element[axis] * packing + field;
        return element;
      });
      for (const auto [part, lower] : llvm::zip(own.parts, result.parts))
        part = b.either(lower, arith::ShLIOp::create(b, part, b.words(field * from)));
      result = std::move(own);
    }
  }
  const auto narrowed = [&](Value word) {
    return retyped(
        b, to == 32 ? word : arith::TruncIOp::create(b, b.vregType(b.getIntegerType(to)), word),
        type);
  };
  b.bind(op->getResult(0), b.map(result, narrowed).parts);
}

void split(VregBuilder& b, vector::BitCastOp op) {
  splitBitcast(b, op, op.getType().getRank() - 1);
}
void split(VregBuilder& b, tpu::BitcastOp op) { splitBitcast(b, op, op.getType().getRank() - 2); }

/// Whether consecutive elements of a packed vector come from its `count` sources in turn.
bool takesTurns(tpu::PackFormat format, const Shape& shape, int64_t count) {
  return format == tpu::PackFormat::interleaved ? shape.size() == 1
                                                : shape.size() == 2 && shape[1] == count;
}

void split(VregBuilder& b, tpu::PackOp op) {
  const int64_t count = std::ssize(op.getSources());
  const Shape shape = shapeOf(op.getType());
  if (count == 0 || count * b.of(op.getSources()[0]).shape[0] != product(shape) ||
      !takesTurns(op.getPackFormat(), shape, count) ||
      !llvm::equal(op.getPositions(), llvm::seq<int32_t>(static_cast<int32_t>(count))))
    unsupportedOperation(op);
  const VectorType type = b.vregType(op.getType());
  const auto narrowed = [&](Value vreg) -> Value {
    if (type.getElementType().isFloat()) return arith::TruncFOp::create(b, type, vreg);
    return arith::TruncIOp::create(b, type, vreg);
  };
  const auto sources = llvm::map_to_vector<2>(
      op.getSources(), [&](Value source) { return b.map(b.of(source), narrowed); });
  const auto sourceOf = [&](const Index& element) {
    const int64_t position = flatten(element, shape);
    return Source{&sources[position % count], {position / count}};
  };
  b.bind(op, b.assemble(shape, sourceOf).parts);
}

void split(VregBuilder& b, tpu::UnpackOp op) {
  const int64_t length = op.getType().getDimSize(0);
  const Vregs& packed = b.of(op.getSource());
  const int64_t count = product(packed.shape) / length;
  if (op.getIndex() >= count || !takesTurns(op.getPackFormat(), packed.shape, count) ||
      !op.getIntegerExtended())
    unsupportedOperation(op);
  const Vregs narrow = rearranged(b, packed, {length}, [&](const Index& element) {
    return unflatten(element[0] * count + op.getIndex(), packed.shape);
  });
  const VectorType type = b.vregType(op.getType());
  const auto widened = [&](Value vreg) -> Value {
    if (type.getElementType().isFloat()) return arith::ExtFOp::create(b, type, vreg);
    if (op.getUnsignedIntegers()) return arith::ExtUIOp::create(b, type, vreg);
    return arith::ExtSIOp::create(b, type, vreg);
  };
  b.bind(op, b.map(narrow, widened).parts);
}

}  // namespace

bool splitMovement(VregBuilder& builder, Operation* op) {
  return llvm::TypeSwitch<Operation*, bool>(op)
      .Case<vector::BroadcastOp, vector::ShapeCastOp, vector::ExtractOp,
            vector::ExtractStridedSliceOp, vector::BitCastOp, tpu::ConcatenateOp, tpu::IotaOp,
            tpu::GatherOp, tpu::BitcastOp, tpu::PackOp, tpu::UnpackOp>([&](auto known) {
        split(builder, known);
        return true;
      })
      .Default(false);
}

}  // namespace tpusim::compiler
