#include "compiler/layout/assignment.h"

#include <mlir/IR/Iterators.h>

#include "compiler/common/diagnostics.h"
#include "compiler/common/types.h"
#include "compiler/layout/requirements.h"
#include "compiler/layout/views.h"

namespace tpusim::compiler {
namespace {

void mark(Operation* op, StringRef name, const Layout& layout) {
  op->setAttr(name, mlir::StringAttr::get(op->getContext(), layout.str()));
}

bool isLoad(Operation* op) { return llvm::isa<vector::LoadOp, tpu::StridedLoadOp>(op); }

std::string nameOf(Operation* op) {
  return fmt::format("{} at {}", op->getName().getStringRef().str(),
                     siteOf(op->getLoc()).location());
}

}  // namespace

bool Assignment::isFlexible(Value value) {
  return llvm::isa_and_nonnull<arith::ConstantOp, tpu::IotaOp, vector::BroadcastOp>(
      value.getDefiningOp());
}

void Assignment::eraseLeftovers(func::FuncOp kernel) {
  // An unused load is kept unless it has been recomputed elsewhere, because it may be out of bounds
  // and must still be checked.
  kernel.walk<mlir::WalkOrder::PostOrder, mlir::ReverseIterator>([](Operation* op) {
    if (op->getNumResults() != 1 || !op->use_empty()) return;
    Operation* next = op->getNextNode();
    const bool was_copied = isLoad(op) && next->hasAttr(tpu::kChoiceAttr) &&
                            next->getLoc() == op->getLoc() &&
                            next->getOperands() == op->getOperands();
    if (was_copied || isFlexible(op->getResult(0)) || llvm::isa<vector::ShapeCastOp>(op))
      op->erase();
  });
}

void Assignment::set(Value value, const Layout& layout, Value source) {
  Operation* op = value.getDefiningOp();
  const Entry entry{layout.fittedTo(shapeOf(value.getType())),
                    source ? entries_.at(source).origin
                    : op   ? op
                           : value.getParentBlock()->getParentOp()};
  entries_.insert_or_assign(value, entry);
  if (op && op->getNumRegions() == 0) mark(op, tpu::kLayoutAttr, entry.layout);
}

bool Assignment::takes(Operation* op, int alternative) {
  if (!decisions_) return false;
  const Decisions::Place place{op->getLoc().getAsOpaquePointer(),
                               op->getName().getAsOpaquePointer()};
  if (offered_.insert({place, alternative}).second)
    decisions_->offered.push_back({place, alternative, accessOf(op).has_value()});
  const auto taken = decisions_->taken.find(place);
  return taken != decisions_->taken.end() && taken->second == alternative;
}

Layout Assignment::choose(Operation* op, Value value, const Layout& usual,
                          llvm::function_ref<Alternatives()> alternatives) {
  if (op->hasAttr(tpu::kChoiceAttr)) return layoutIn(op, tpu::kChoiceAttr, value, sublanes);
  if (!decisions_) return usual;
  const Shape shape = shapeOf(value.getType());
  SmallVector<Layout> seen{usual.fittedTo(shape)};
  std::optional<Layout> chosen;
  for (const auto [number, alternative] : llvm::enumerate(alternatives())) {
    if (!alternative || llvm::is_contained(seen, alternative->fittedTo(shape))) continue;
    seen.push_back(alternative->fittedTo(shape));
    if (takes(op, static_cast<int>(number) + 1)) chosen = seen.back();
  }
  // A loop needs no mark, because its choice shows in the layouts of its operands.
  if (chosen && op->getNumRegions() == 0) mark(op, tpu::kChoiceAttr, *chosen);
  return chosen.value_or(usual);
}

Value Assignment::remade(Value value, const Layout& layout) {
  Operation* op = value.getDefiningOp();
  if (!op) return {};
  mlir::IRMapping operands;
  if (auto reshape = dyn_cast<vector::ShapeCastOp>(op)) {
    const Value source = reshape.getSource();
    const std::optional<Layout> before =
        reshaped(layout, shapeOf(value.getType()), shapeOf(source.getType()));
    const Value loaded =
        decisions_ && before && !op->hasAttr(tpu::kChoiceAttr) ? remade(source, *before) : Value();
    if (!loaded) return {};
    operands.map(source, loaded);
  } else if (!isFlexible(value)) {
    const std::optional<Access> load = decisions_ && isLoad(op) ? accessOf(op) : std::nullopt;
    if (!load || !canAccess(load->view, layout, op) || !takes(op, 1)) return {};
  }
  mlir::OpBuilder builder(op->getContext());
  builder.setInsertionPointAfter(op);
  Operation* copy = builder.clone(*op, operands);
  if (decisions_ || op->hasAttr(tpu::kChoiceAttr)) mark(copy, tpu::kChoiceAttr, layout);
  set(copy->getResult(0), layout);
  return copy->getResult(0);
}

std::string Assignment::reasonFor(Value value, Operation* user, const Layout& layout,
                                  Value leader) const {
  const Shape shape = shapeOf(value.getType());
  Operation* asker = user->hasTrait<mlir::OpTrait::IsTerminator>() ? user->getParentOp() : user;
  const std::string wish =
      leader && leader != value
          ? fmt::format("takes {} from {}", layout.brief(shape), nameOf(entries_.at(leader).origin))
          : fmt::format("needs {}", layout.brief(shape));
  return fmt::format("{} gives {}, but {} {}", nameOf(entries_.at(value).origin),
                     of(value).brief(shape), asker->getName().getStringRef().str(), wish);
}

void Assignment::require(mlir::OpOperand& operand, const Layout& layout, Value leader) {
  const Value value = operand.get();
  const Layout fitted = layout.fittedTo(shapeOf(value.getType()));
  if (of(value) == fitted) return;
  if (const Value again = remade(value, fitted)) return operand.set(again);
  Operation* user = operand.getOwner();
  mlir::OpBuilder builder(user);
  auto relayout = tpu::RelayoutOp::create(builder, user->getLoc(), value);
  relayout->setAttr(tpu::kReasonAttr,
                    builder.getStringAttr(reasonFor(value, user, fitted, leader)));
  set(relayout, fitted, leader ? leader : value);
  operand.set(relayout);
}

}  // namespace tpusim::compiler
