// Questions and small edits that several passes share.
//
// Passes stay linear in the size of the program by two habits: they never ask which of two
// operations comes first, since MLIR renumbers a whole block to answer after an insertion, and
// they change a signature once, not once per argument.
#pragma once

#include "compiler/mpmd/ir.h"

namespace tpusim::mpmd {

/// Thrown to end a pass, after the diagnostics that say why have been emitted.
struct Rejection : std::exception {};

template <typename... Args>
[[noreturn]] void reject(Location location, fmt::format_string<Args...> text, Args&&... args) {
  mlir::emitError(location, fmt::format(text, std::forward<Args>(args)...));
  throw Rejection();
}

/// Collects the errors of a pass, and emits the first `limit`, or all if that is negative.
class Errors {
 public:
  explicit Errors(int limit) : limit_(limit) {}

  /// `message` is called only if the error will be shown.
  void add(Location location, llvm::function_ref<std::string()> message);
  void rejectIfAny() const;

 private:
  int limit_;
  int count_ = 0;
};

/// The functions that have a topology and a body.
SmallVector<FuncOp> mpmdFunctions(ModuleOp module);
SmallVector<FuncOp> entryFunctions(ModuleOp module);
inline Operation* returnOf(FuncOp function) { return function.front().getTerminator(); }
/// Makes the signature agree with the body.
void refreshType(FuncOp function);

/// The mesh of a mesh tensor, or null for any other value.
StringAttr meshOf(Value value);
/// The mesh for whatever nothing else places, which is the first mesh of the topology.
StringAttr defaultMesh(Operation* op);
/// Rejects a mesh that the topology around `op` lacks. `subject` is what was assigned to it.
StringAttr checkedMesh(Operation* op, StringRef mesh, const std::string& subject);
/// The type of a tensor on a mesh. A token has no mesh, and keeps its type.
Type onMesh(Type type, StringAttr mesh);
inline bool isPlainTensor(Value value) { return isa<RankedTensorType>(value.getType()); }
/// The microbatch of a call or a fragment.
std::optional<int64_t> counterOf(Operation* op);
inline bool isInferred(FragmentOp fragment) { return fragment.getOrigin().empty(); }
bool isBackward(FragmentOp fragment);

/// Whether `op` computes something and waits for inference to place it.
bool isMeshless(Operation* op);
/// A pure operation with one result and no operands, such as a constant. Copies cost next to
/// nothing.
bool isNegligible(Operation* op);
/// The operations that inference may have to place: those of the body and of its `mpmd.for` loops,
/// in order, with each loop before its contents.
SmallVector<Operation*> placeableOps(Block& body);
/// Unlike `llvm::reverse`, this keeps a temporary alive for the loop over it.
inline SmallVector<Operation*> reversed(SmallVector<Operation*> ops) {
  std::ranges::reverse(ops);
  return ops;
}
/// The values that the regions of `op` take from around it.
SmallVector<Value> capturesOf(Operation* op);
/// Its operands and then its captures, each once.
SmallVector<Value> inputsOf(Operation* op);

/// Build an `mpmd.assign` or an `mpmd.unassign`. A token is returned unchanged.
Value assign(OpBuilder& builder, Location location, Value value, Type type, StringRef origin = "");
Value unassign(OpBuilder& builder, Location location, Value value, StringRef origin = "");
/// Makes an argument a mesh tensor, and gives its users an unassign of it. The caller refreshes
/// the signature.
void pinArgument(OpBuilder& builder, BlockArgument argument, Type type, StringRef origin = "");

/// Builds an inferred fragment with an empty body. `pass` names the pass that made it.
FragmentOp emptyFragment(OpBuilder& builder, Location location, StringAttr mesh,
                         ValueRange operands, mlir::TypeRange results, StringRef pass);
/// An inferred fragment that holds a copy of `op`, with assigns of its inputs.
FragmentOp wrapInFragment(OpBuilder& builder, Operation* op, StringAttr mesh, StringRef pass);

/// The graph of `mpmd.call`s between functions. Its constructor rejects recursion.
class CallGraph {
 public:
  explicit CallGraph(ModuleOp module);

  FuncOp calleeOf(CallOp call) const {
    return symbols_.lookup<FuncOp>(call.getCalleeAttr().getAttr());
  }
  /// The calls of a function, in program order.
  ArrayRef<CallOp> callsOf(FuncOp callee) const;
  /// Every function with a body, after those that it calls.
  ArrayRef<FuncOp> bottomUp() const { return order_.getArrayRef(); }
  /// What the callee returns for a result of a call, or null if it has too few results.
  Value returnedFor(mlir::OpResult result) const;
  /// Rejects a call whose types are not its callee's.
  void checkSignatures() const;

 private:
  void visit(FuncOp function, DenseSet<FuncOp>& active);

  mlir::SymbolTable symbols_;
  DenseMap<FuncOp, SmallVector<CallOp>> calls_;
  llvm::SetVector<FuncOp> order_;
};

}  // namespace tpusim::mpmd
