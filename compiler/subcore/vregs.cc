#include "compiler/subcore/vregs.h"

#include <llvm/ADT/MapVector.h>

#include "compiler/common/diagnostics.h"
#include "compiler/common/types.h"

namespace tpusim::compiler {

void VregBuilder::bind(Value vector, SmallVector<Value> parts) {
  split_[vector] = {shapeOf(vector.getType()), std::move(parts)};
}

Value VregBuilder::onlyVregOf(Value vector, Operation* user) const {
  if (!vector) return nullptr;
  const Vregs& vregs = of(vector);
  if (vregs.parts.size() != 1 || vregs.shape.back() != lanes)
    unsupported(user, fmt::format("this operation on other than the {} lanes of one vreg", lanes));
  return vregs.parts.front();
}

void VregBuilder::forEachVreg(const Shape& shape,
                              llvm::function_ref<void(const Index&, int)> visit) const {
  Shape grid = shape;
  grid.back() = vregsPerRow(shape);
  forEachIndex(grid, [&](Index first) {
    first.back() *= lanes;
    visit(first, static_cast<int>(std::min<int64_t>(lanes, shape.back() - first.back())));
  });
}

size_t VregBuilder::vregAt(const Shape& shape, const Index& element) const {
  return flatten(element, shape) / shape.back() * vregsPerRow(shape) + element.back() / lanes;
}

Value VregBuilder::splat(mlir::TypedAttr element) {
  return arith::ConstantOp::create(
      *this, mlir::DenseElementsAttr::get(vregType(element.getType()), mlir::Attribute(element)));
}

Value VregBuilder::digits(llvm::function_ref<int64_t(int)> digit) {
  uint64_t all = 0;
  for (int lane = 0; lane < lanes; ++lane) all |= static_cast<uint64_t>(digit(lane)) << 4 * lane;
  return tpu::LaneDigitsOp::create(*this, vregType(getI32Type()), all);
}

Value VregBuilder::lanesWhere(llvm::function_ref<bool(int)> is_set) {
  if (llvm::all_of(llvm::seq(lanes), is_set)) return allLanes();
  return compare(arith::CmpIPredicate::ne, digits([&](int lane) { return is_set(lane) ? 1 : 0; }),
                 words(0));
}

Value VregBuilder::permute(Value values, Value numbers) {
  if (constantCodeOf(values)) return values;
  if (!isMask(values.getType()))
    return tpu::PermuteLanesOp::create(*this, values.getType(), values, numbers);
  const Value as_words = arith::ExtUIOp::create(*this, vregType(getI32Type()), values);
  return compare(arith::CmpIPredicate::ne, permute(as_words, numbers), words(0));
}

Vregs VregBuilder::assemble(const Shape& shape,
                            llvm::function_ref<Source(const Index&)> source_of) {
  Vregs result{shape};
  forEachVreg(shape, [&](const Index& first, int count) {
    // For each source vreg, the lane of it that each lane of the result takes, or -1.
    llvm::SmallMapVector<Value, SmallVector<int, 16>, 2> taken;
    Index element = first;
    for (int lane = 0; lane < count; ++lane, ++element.back()) {
      const auto [vregs, at] = source_of(element);
      const Value vreg = vregs->parts[vregAt(vregs->shape, at)];
      taken.try_emplace(vreg, lanes, -1).first->second[lane] = static_cast<int>(at.back() % lanes);
    }
    Value joined;
    for (const auto& [vreg, from] : taken) {
      const auto stays = [&](int lane) { return from[lane] < 0 || from[lane] == lane; };
      const Value moved =
          llvm::all_of(llvm::seq(lanes), stays)
              ? vreg
              : permute(vreg, digits([&](int lane) { return std::max(from[lane], 0); }));
      joined = joined ? select(lanesWhere([&](int lane) { return from[lane] >= 0; }), moved, joined)
                      : moved;
    }
    result.parts.push_back(joined);
  });
  return result;
}

Vregs VregBuilder::map(Vregs vregs, llvm::function_ref<Value(Value)> apply) {
  for (Value& part : vregs.parts) part = apply(part);
  return vregs;
}

}  // namespace tpusim::compiler
