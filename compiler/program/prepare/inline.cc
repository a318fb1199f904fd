// The pass `program-inline`, which inlines every call. JAX gives an operation in a function only
// the named scopes inside that function, so each inlined copy gets the scopes of its callers as a
// prefix.
#include "compiler/import/replica_groups.h"
#include "compiler/program/steps.h"
#include "isa/limits.h"

namespace tpusim::program {
namespace {

/// The scopes and the location of a call.
struct Place {
  std::string scope;
  isa::Site site;
};

Place placeWithin(const Place& caller, Location location) {
  Place place{compiler::scopeOf(location)};
  if (!caller.scope.empty()) place.scope = caller.scope + "/" + place.scope;
  const auto line = location->findInstanceOf<mlir::FileLineColRange>();
  place.site = line ? isa::Site{line.getFilename().str(), static_cast<int>(line.getStartLine())}
                    : caller.site;
  return place;
}

Location locationOf(const Place& place, mlir::MLIRContext* context) {
  const Location line = place.site.file.empty() ? Location(mlir::UnknownLoc::get(context))
                                                : mlir::FileLineColLoc::get(
                                                      context, place.site.file, place.site.line, 0);
  return place.scope.empty()
             ? line
             : mlir::NameLoc::get(mlir::StringAttr::get(context, place.scope), line);
}

class Inliner {
 public:
  explicit Inliner(ModuleOp module) : symbols_(module) {}

  /// Visits the operations from `first` up to `end`, which belong to `caller`.
  void visit(Block::iterator first, Block::iterator end, const Place& caller) {
    for (Operation& op : llvm::make_early_inc_range(llvm::make_range(first, end))) {
      if (++operations_ > limits::kUnrolledOperations) {
        failAt(&op, ErrorKind::kUnsupported,
               fmt::format("the program has more than {} operations, which is tpusim's limit.",
                           limits::kUnrolledOperations));
      }
      const Place place = placeWithin(caller, op.getLoc());
      op.setLoc(locationOf(place, op.getContext()));
      if (auto call = dyn_cast<func::CallOp>(op)) {
        expand(call, call.getCallee(), place);
      } else if (auto composite = dyn_cast<hlo::CompositeOp>(op)) {
        expand(composite, composite.getDecomposition(), place);
      } else {
        for (mlir::Region& region : op.getRegions()) {
          for (Block& block : region) visit(block.begin(), block.end(), {caller.scope, place.site});
        }
        keepComparator(dyn_cast<hlo::CustomCallOp>(op));
      }
    }
  }

  /// The functions that custom calls name, which have to stay.
  llvm::DenseSet<Operation*> kept;

 private:
  void keepComparator(hlo::CustomCallOp call) {
    const auto called =
        call ? call->getAttrOfType<mlir::ArrayAttr>("called_computations") : nullptr;
    if (!called) return;
    for (const mlir::Attribute name : called) {
      if (const auto symbol = dyn_cast<mlir::FlatSymbolRefAttr>(name))
        kept.insert(symbols_.lookup(symbol.getAttr()));
    }
  }

  void expand(Operation* call, StringRef name, const Place& place) {
    auto callee = symbols_.lookup<func::FuncOp>(name);
    if (!callee || !callee.getBody().hasOneBlock() || callee.getName() == "main" ||
        callee.getArgumentTypes() != call->getOperandTypes() ||
        callee.getResultTypes() != call->getResultTypes() ||
        active_.size() > limits::kRegionDepth || !active_.insert(callee).second)
      unsupported(call, "functions that branch, recurse or have no body");
    mlir::OpBuilder builder(call);
    Operation* before = call->getPrevNode();
    mlir::IRMapping values;
    values.map(callee.getArguments(), call->getOperands());
    for (Operation& op : callee.front().without_terminator()) builder.clone(op, values);
    call->replaceAllUsesWith(llvm::map_to_vector(
        callee.front().back().getOperands(), [&](Value result) { return values.lookup(result); }));
    visit(before ? std::next(before->getIterator()) : call->getBlock()->begin(),
          call->getIterator(), place);
    call->erase();
    active_.erase(callee);
  }

  mlir::SymbolTable symbols_;
  llvm::DenseSet<Operation*> active_;
  int64_t operations_ = 0;
};

}  // namespace

void inlineCalls(ModuleOp module) {
  func::FuncOp main = mainOf(module);
  compiler::listReplicaGroups(module);
  Inliner inliner(module);
  inliner.visit(main.front().begin(), main.front().end(), {});
  for (func::FuncOp function : llvm::make_early_inc_range(module.getOps<func::FuncOp>())) {
    if (function != main && !inliner.kept.contains(function)) function.erase();
  }
}

}  // namespace tpusim::program
