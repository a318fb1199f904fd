#include "compiler/mpmd/infer/analysis.h"

namespace tpusim::mpmd {
namespace {

constexpr llvm::StringLiteral kArguments = "arg_attrs";
constexpr llvm::StringLiteral kResults = "res_attrs";

constexpr std::pair<Reduction, llvm::StringLiteral> kCombiners[] = {
    {Reduction::kAdd, "stablehlo.add"},     {Reduction::kMax, "stablehlo.maximum"},
    {Reduction::kMin, "stablehlo.minimum"}, {Reduction::kMul, "stablehlo.multiply"},
    {Reduction::kOr, "stablehlo.or"},       {Reduction::kAnd, "stablehlo.and"}};

mlir::DictionaryAttr dictionaryAt(Operation* op, StringRef list, unsigned index) {
  const auto all = op->getAttrOfType<mlir::ArrayAttr>(list);
  return all && index < all.size() ? dyn_cast<mlir::DictionaryAttr>(all[index]) : nullptr;
}

/// The operation to which a use is attributed. A use inside the region of a meshless operation
/// counts as a use by that operation.
Operation* placeableOwner(OpOperand& use) {
  Operation* op = use.getOwner();
  while (!isa<FuncOp, ForOp>(op->getParentOp())) op = op->getParentOp();
  return op;
}

}  // namespace

MeshSet SetTable::of(Operation* op) const {
  return llvm::dyn_cast_if_present<MeshSet>(op->getDiscardableAttr(name_));
}

void SetTable::set(Operation* op, MeshSet meshes) const {
  if (meshes == of(op)) return;
  if (meshes) {
    op->setDiscardableAttr(name_, meshes);
  } else {
    op->removeDiscardableAttr(name_);
  }
}

MeshSet SetTable::get(List list, unsigned index) const {
  if (const auto changed = changes_.find(list); changed != changes_.end()) {
    if (const auto found = changed->second.find(index); found != changed->second.end())
      return found->second;
  }
  const mlir::DictionaryAttr attributes = dictionaryAt(list.first, list.second, index);
  return attributes ? attributes.getAs<MeshSet>(name_) : nullptr;
}

bool SetTable::put(List list, unsigned index, MeshSet meshes) {
  if (get(list, index) == meshes) return false;
  changes_[list][index] = meshes;
  return true;
}

MeshSet SetTable::ofArgument(BlockArgument argument) const {
  return get({argument.getOwner()->getParentOp(), kArguments}, argument.getArgNumber());
}

MeshSet SetTable::ofResult(FuncOp function, unsigned index) const {
  return get({function, kResults}, index);
}

bool SetTable::setArgument(BlockArgument argument, MeshSet meshes) {
  return put({argument.getOwner()->getParentOp(), kArguments}, argument.getArgNumber(), meshes);
}

bool SetTable::setResult(FuncOp function, unsigned index, MeshSet meshes) {
  return put({function, kResults}, index, meshes);
}

void SetTable::clear() {
  for (FuncOp function : mpmdFunctions(module_)) {
    for (const unsigned index : llvm::seq(function.getNumResults()))
      setResult(function, index, nullptr);
    function.walk([&](Operation* op) {
      set(op, nullptr);
      if (!isa<FuncOp, ForOp>(op)) return;
      for (const BlockArgument argument : op->getRegion(0).getArguments())
        setArgument(argument, nullptr);
    });
  }
}

void SetTable::save() {
  for (const auto& [list, changed] : changes_) {
    const auto [op, name] = list;
    Block& body = op->getRegion(0).front();
    const unsigned count =
        name == kArguments ? body.getNumArguments() : body.back().getNumOperands();
    SmallVector<mlir::Attribute> all;
    bool is_blank = true;
    for (const unsigned index : llvm::seq(count)) {
      mlir::NamedAttrList attributes(dictionaryAt(op, name, index));
      if (const auto found = changed.find(index); found != changed.end()) {
        attributes.erase(name_);
        if (found->second) attributes.set(name_, found->second);
      }
      is_blank &= attributes.empty();
      all.push_back(attributes.getDictionary(op->getContext()));
    }
    if (is_blank) {
      op->removeAttr(name);
    } else {
      op->setAttr(name, mlir::ArrayAttr::get(op->getContext(), all));
    }
  }
  changes_.clear();
}

Value Analysis::resolve(Value value) const {
  while (const auto result = dyn_cast<mlir::OpResult>(value)) {
    Value inner;
    if (isa<CallOp>(result.getOwner())) inner = graph.returnedFor(result);
    if (auto loop = dyn_cast<ForOp>(result.getOwner()))
      inner = loop.getRegion().front().back().getOperand(result.getResultNumber());
    if (!inner) break;
    value = inner;
  }
  return value;
}

MeshSet Analysis::srcOf(Value value) const {
  value = resolve(value);
  if (const auto argument = dyn_cast<BlockArgument>(value)) return sources.ofArgument(argument);
  const MeshSet recorded = sources.of(value.getDefiningOp());
  auto cast = value.getDefiningOp<UnassignOp>();
  return recorded || !cast ? recorded
                           : singleton(meshOf(cast.getTensor()), cast.getOrigin().value_or(""));
}

MeshSet Analysis::useOf(Value value) const {
  if (const auto argument = dyn_cast<BlockArgument>(value)) return uses.ofArgument(argument);
  return isa<CallOp, ForOp>(value.getDefiningOp()) ? usersOf(value)
                                                   : uses.of(value.getDefiningOp());
}

MeshSet Analysis::usersOf(Value value) const {
  MeshSet all;
  for (OpOperand& use : value.getUses()) {
    Operation* user = placeableOwner(use);
    const unsigned index = use.getOperandNumber();
    if (isMeshless(user) || isa<AssignOp>(user)) {
      all = unite(all, uses.of(user));
    } else if (auto call = dyn_cast<CallOp>(user)) {
      FuncOp callee = graph.calleeOf(call);
      if (index < callee.getNumArguments())
        all = unite(all, uses.ofArgument(callee.getArgument(index)));
    } else if (auto loop = dyn_cast<ForOp>(user)) {
      all = unite(all, uses.ofArgument(loop.getRegion().getArgument(index)));
    } else if (isa<mlir::func::ReturnOp>(user)) {
      all = unite(all, uses.ofResult(user->getParentOfType<FuncOp>(), index));
    } else if (isa<ReturnOp>(user)) {
      Operation* around = user->getParentOp();
      all = unite(unite(all, usersOf(around->getResult(index))),
                  uses.ofArgument(around->getRegion(0).getArgument(index)));
    }
  }
  return all;
}

SmallVector<Value> Analysis::feeding(Value value) const {
  const auto argument = dyn_cast<BlockArgument>(value);
  if (!argument) {
    if (const Value inner = resolve(value); inner != value) return {inner};
    return isMeshless(value.getDefiningOp()) ? inputsOf(value.getDefiningOp())
                                             : SmallVector<Value>();
  }
  SmallVector<Value> operands;
  const auto add = [&](Operation* op) {
    if (argument.getArgNumber() < op->getNumOperands())
      operands.push_back(op->getOperand(argument.getArgNumber()));
  };
  Operation* owner = argument.getOwner()->getParentOp();
  if (const auto function = dyn_cast<FuncOp>(owner)) {
    llvm::for_each(llvm::reverse(graph.callsOf(function)), add);
  } else {
    add(owner);
  }
  return operands;
}

std::optional<Reduction> reductionOf(Operation* op) {
  for (const auto& [reduction, name] : kCombiners) {
    if (op && op->getName().getStringRef() == name) return reduction;
  }
  return std::nullopt;
}

StringRef operationOf(Reduction reduction) {
  return llvm::find_if(kCombiners, [&](const auto& row) { return row.first == reduction; })->second;
}

stablehlo::ConcatenateOp stackOf(Operation* op) {
  auto reduce = dyn_cast<stablehlo::ReduceOp>(op);
  if (!reduce || !reductionOf(stablehlo::combinerOf(reduce.getBody()))) return nullptr;
  auto stack = reduce.getInputs().front().getDefiningOp<stablehlo::ConcatenateOp>();
  if (!stack || !stack->hasOneUse()) return nullptr;
  const int64_t axis = stack.getDimension();
  const auto isOneLayer = [&](Type type) {
    return cast<RankedTensorType>(type).getDimSize(axis) == 1;
  };
  return reduce.getDimensions() == ArrayRef(axis) &&
                 llvm::all_of(stack.getOperandTypes(), isOneLayer)
             ? stack
             : nullptr;
}

}  // namespace tpusim::mpmd
