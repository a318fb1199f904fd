#include "compiler/mpmd/edit.h"

#include <mlir/Transforms/RegionUtils.h>

namespace tpusim::mpmd {
namespace {

StringAttr optionalString(OpBuilder& builder, StringRef text) {
  return text.empty() ? nullptr : builder.getStringAttr(text);
}

}  // namespace

void Errors::add(Location location, llvm::function_ref<std::string()> message) {
  if (limit_ < 0 || count_ < std::max(limit_, 1)) mlir::emitError(location, message());
  ++count_;
}

void Errors::rejectIfAny() const {
  if (count_ > 0) throw Rejection();
}

SmallVector<FuncOp> mpmdFunctions(ModuleOp module) {
  SmallVector<FuncOp> functions;
  for (FuncOp function : module.getOps<FuncOp>()) {
    if (!topologyOf(function) || function.isExternal()) continue;
    if (!function.getBody().hasOneBlock())
      reject(function.getLoc(), "@{} has a topology, so it must be one block", function.getName());
    functions.push_back(function);
  }
  return functions;
}

SmallVector<FuncOp> entryFunctions(ModuleOp module) {
  return llvm::filter_to_vector(mpmdFunctions(module), [](FuncOp each) { return each.isPublic(); });
}

void refreshType(FuncOp function) {
  function.setType(mlir::FunctionType::get(function.getContext(),
                                           function.front().getArgumentTypes(),
                                           returnOf(function)->getOperandTypes()));
}

StringAttr meshOf(Value value) {
  const auto type = dyn_cast<MeshTensorType>(value.getType());
  return type ? type.getMesh() : nullptr;
}

StringAttr defaultMesh(Operation* op) { return topologyOf(op).getMeshes().front().getName(); }

StringAttr checkedMesh(Operation* op, StringRef mesh, const std::string& subject) {
  const TopologyAttr topology = topologyOf(op);
  if (topology.find(mesh)) return StringAttr::get(op->getContext(), mesh);
  const auto names = llvm::map_to_vector(topology.getMeshes(),
                                         [](NamedMeshAttr each) { return each.getName().str(); });
  reject(op->getLoc(),
         "{} is assigned to the unknown mesh \"{}\". Assign it to one of {}, or add that mesh to "
         "the topology.",
         subject, mesh, fmt::join(names, ", "));
}

Type onMesh(Type type, StringAttr mesh) {
  const auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor ? MeshTensorType::get(type.getContext(), mesh, tensor, {}, {}) : type;
}

std::optional<int64_t> counterOf(Operation* op) {
  const auto counter = op->getAttrOfType<mlir::IntegerAttr>(kCallCounterAttr);
  return counter ? std::optional<int64_t>(counter.getValue().getZExtValue()) : std::nullopt;
}

bool isBackward(FragmentOp fragment) {
  return llvm::any_of(fragment.getOrigin().getAsRange<UserOriginAttr>(),
                      [](UserOriginAttr origin) { return origin.getTransposes() % 2 == 1; });
}

bool isMeshless(Operation* op) {
  return !llvm::isa_and_present<MpmdDialect>(op->getDialect()) &&
         !op->hasTrait<mlir::OpTrait::IsTerminator>();
}

bool isNegligible(Operation* op) {
  return op->getNumOperands() == 0 && op->getNumResults() == 1 && op->getNumRegions() == 0 &&
         isPlainTensor(op->getResult(0)) && mlir::isMemoryEffectFree(op);
}

SmallVector<Operation*> placeableOps(Block& body) {
  SmallVector<Operation*> ops;
  for (Operation& op : body) {
    ops.push_back(&op);
    if (auto loop = dyn_cast<ForOp>(op)) ops.append(placeableOps(loop.getRegion().front()));
  }
  return ops;
}

SmallVector<Value> capturesOf(Operation* op) {
  llvm::SetVector<Value> captures;
  mlir::getUsedValuesDefinedAbove(op->getRegions(), captures);
  return captures.takeVector();
}

SmallVector<Value> inputsOf(Operation* op) {
  llvm::SmallSetVector<Value, 6> inputs(op->operand_begin(), op->operand_end());
  if (op->getNumRegions() > 0) inputs.insert_range(capturesOf(op));
  return inputs.takeVector();
}

Value assign(OpBuilder& builder, Location location, Value value, Type type, StringRef origin) {
  if (!isPlainTensor(value)) return value;
  return AssignOp::create(builder, location, type, value, optionalString(builder, origin));
}

Value unassign(OpBuilder& builder, Location location, Value value, StringRef origin) {
  if (!meshOf(value)) return value;
  return UnassignOp::create(builder, location, withoutMesh(value.getType()), value,
                            optionalString(builder, origin));
}

void pinArgument(OpBuilder& builder, BlockArgument argument, Type type, StringRef origin) {
  argument.setType(type);
  const Value plain = unassign(builder, argument.getLoc(), argument, origin);
  argument.replaceAllUsesExcept(plain, plain.getDefiningOp());
}

FragmentOp emptyFragment(OpBuilder& builder, Location location, StringAttr mesh,
                         ValueRange operands, mlir::TypeRange results, StringRef pass) {
  const auto types = llvm::map_to_vector(results, [&](Type type) { return onMesh(type, mesh); });
  auto fragment = FragmentOp::create(builder, location, types, operands, builder.getArrayAttr({}),
                                     mesh, mlir::IntegerAttr());
  if (!pass.empty()) fragment->setAttr("mpmd.inferred_by", builder.getStrArrayAttr(pass));
  Block& body = fragment.getRegion().emplaceBlock();
  for (const Value operand : operands) body.addArgument(withoutMesh(operand.getType()), location);
  return fragment;
}

FragmentOp wrapInFragment(OpBuilder& builder, Operation* op, StringAttr mesh, StringRef pass) {
  const SmallVector<Value> inputs = inputsOf(op);
  const auto operands = llvm::map_to_vector(inputs, [&](Value input) {
    if (meshOf(input))
      reject(op->getLoc(), "this operation takes a mesh tensor. Give it the unassigned value.");
    return assign(builder, op->getLoc(), input, onMesh(input.getType(), mesh));
  });
  FragmentOp fragment =
      emptyFragment(builder, op->getLoc(), mesh, operands, op->getResultTypes(), pass);
  mlir::IRMapping values;
  values.map(inputs, fragment.getRegion().getArguments());
  OpBuilder inside(fragment.getRegion());
  ReturnOp::create(inside, op->getLoc(), inside.clone(*op, values)->getResults());
  return fragment;
}

CallGraph::CallGraph(ModuleOp module) : symbols_(module) {
  DenseSet<FuncOp> active;
  for (const FuncOp function : module.getOps<FuncOp>()) visit(function, active);
}

void CallGraph::visit(FuncOp function, DenseSet<FuncOp>& active) {
  if (function.isExternal() || order_.contains(function)) return;
  active.insert(function);
  function.walk([&](CallOp call) {
    if (active.contains(calleeOf(call)))
      reject(call.getLoc(), "@{} calls itself. Unroll the recursion.", call.getCallee());
    calls_[calleeOf(call)].push_back(call);
    visit(calleeOf(call), active);
  });
  active.erase(function);
  order_.insert(function);
}

ArrayRef<CallOp> CallGraph::callsOf(FuncOp callee) const {
  const auto found = calls_.find(callee);
  return found == calls_.end() ? ArrayRef<CallOp>() : found->second;
}

Value CallGraph::returnedFor(mlir::OpResult result) const {
  Operation* end = returnOf(calleeOf(cast<CallOp>(result.getOwner())));
  return result.getResultNumber() < end->getNumOperands()
             ? end->getOperand(result.getResultNumber())
             : nullptr;
}

void CallGraph::checkSignatures() const {
  for (FuncOp callee : order_) {
    for (CallOp call : callsOf(callee)) {
      if (!llvm::equal(call.getOperandTypes(), callee.getArgumentTypes()) ||
          !llvm::equal(call.getResultTypes(), callee.getResultTypes()))
        reject(call.getLoc(), "this call does not fit the signature of @{}", call.getCallee());
    }
  }
}

}  // namespace tpusim::mpmd
