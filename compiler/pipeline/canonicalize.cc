#include "compiler/pipeline/canonicalize.h"

#include <mlir/Rewrite/PatternApplicator.h>
#include <mlir/Transforms/FoldUtils.h>

namespace tpusim::compiler {
namespace {

/// The same limit as in MLIR's driver. Nearly every kernel stops changing after two sweeps.
constexpr int kMostSweeps = 10;

/// A sweep takes the operations in order, and after each change the ones that it touches directly.
/// What encloses them waits for the next sweep.
class Canonicalizer : public mlir::RewriterBase::Listener {
 public:
  Canonicalizer(func::FuncOp function, const mlir::FrozenRewritePatternSet& patterns)
      : function_(function),
        applicator_(patterns),
        rewriter_(function.getContext()),
        constants_(function.getContext(), this) {
    applicator_.applyDefaultCostModel();
    rewriter_.setListener(this);
  }

  void run() {
    for (int sweep = 0; sweep < kMostSweeps && std::exchange(has_changed_, false); ++sweep) {
      listOperations();
      while (!pending_.empty()) {
        Operation* op = pending_.back();
        pending_.pop_back();
        if (op && places_.erase(op)) visit(op);
      }
    }
  }

 private:
  /// Equal constants become one, at the start of the function.
  void listOperations() {
    std::vector<Operation*> all;
    function_.getBody().walk<mlir::WalkOrder::PreOrder>([&](Operation* op) {
      mlir::Attribute value;
      if (mlir::matchPattern(op, mlir::m_Constant(&value)) &&
          !constants_.insertKnownConstant(op, value))
        return mlir::WalkResult::skip();
      all.push_back(op);
      return mlir::WalkResult::advance();
    });
    pending_.clear();
    places_.clear();
    for (Operation* op : llvm::reverse(all)) push(op);
  }

  void visit(Operation* op) {
    if (mlir::isOpTriviallyDead(op)) return rewriter_.eraseOp(op);
    rewriter_.setInsertionPoint(op);
    if (!op->hasTrait<mlir::OpTrait::ConstantLike>() && fold(op)) return;
    (void)applicator_.matchAndRewrite(op, rewriter_);
  }

  /// Returns true if the operation is gone.
  bool fold(Operation* op) {
    SmallVector<mlir::OpFoldResult> folded;
    if (mlir::failed(op->fold(folded))) return false;
    if (folded.empty()) {
      notifyOperationModified(op);
      return false;
    }
    SmallVector<Value> values;
    for (const auto [result, type] : llvm::zip(folded, op->getResultTypes())) {
      if (const auto value = dyn_cast<Value>(result)) {
        values.push_back(value);
        continue;
      }
      Operation* constant = op->getDialect()->materializeConstant(
          rewriter_, cast<mlir::Attribute>(result), type, op->getLoc());
      if (!constant) return false;
      values.push_back(constant->getResult(0));
    }
    rewriter_.replaceOp(op, values);
    return true;
  }

  void push(Operation* op) {
    if (op && function_->isProperAncestor(op) && places_.try_emplace(op, pending_.size()).second)
      pending_.push_back(op);
  }

  void notifyOperationInserted(Operation* op, mlir::OpBuilder::InsertPoint /*previous*/) override {
    notifyOperationModified(op);
  }

  void notifyOperationModified(Operation* op) override {
    has_changed_ = true;
    push(op);
  }

  void notifyOperationErased(Operation* op) override {
    has_changed_ = true;
    // An operand may now be dead, or have just one user left for a pattern to take.
    for (const Value operand : op->getOperands()) {
      if (operand && !operand.hasNUsesOrMore(3)) push(operand.getDefiningOp());
    }
    if (const auto place = places_.find(op); place != places_.end()) {
      pending_[place->second] = nullptr;
      places_.erase(place);
    }
    constants_.notifyRemoval(op);
  }

  func::FuncOp function_;
  mlir::PatternApplicator applicator_;
  mlir::PatternRewriter rewriter_;
  mlir::OperationFolder constants_;
  /// A stack, with null where an operation was erased, and the place of each operation in it.
  std::vector<Operation*> pending_;
  llvm::DenseMap<Operation*, size_t> places_;
  bool has_changed_ = true;
};

struct CanonicalizePass : mlir::PassWrapper<CanonicalizePass, mlir::OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(CanonicalizePass)

  StringRef getArgument() const override { return "canonicalize"; }

  void runOnOperation() override {
    mlir::RewritePatternSet patterns(&getContext());
    for (mlir::Dialect* dialect : getContext().getLoadedDialects())
      dialect->getCanonicalizationPatterns(patterns);
    for (const mlir::RegisteredOperationName name : getContext().getRegisteredOperations())
      name.getCanonicalizationPatterns(patterns, &getContext());
    const mlir::FrozenRewritePatternSet frozen(std::move(patterns));
    for (const func::FuncOp function : getOperation().getOps<func::FuncOp>())
      Canonicalizer(function, frozen).run();
  }
};

}  // namespace

std::unique_ptr<mlir::Pass> createLinearCanonicalizer() {
  return std::make_unique<CanonicalizePass>();
}

}  // namespace tpusim::compiler
