// `tpu-split-subcore-vectors`. It builds each operation again on vregs, in front of the old one,
// and erases the old ones at the end.
#include <mlir/IR/Dominance.h>
#include <mlir/IR/PatternMatch.h>
#include <mlir/Transforms/CSE.h>
#include <mlir/Transforms/LoopInvariantCodeMotionUtils.h>
#include <mlir/Transforms/RegionUtils.h>

#include "compiler/common/diagnostics.h"
#include "compiler/common/passes.h"
#include "compiler/common/types.h"
#include "compiler/subcore/vregs.h"
#include "isa/limits.h"

namespace tpusim::compiler {

#define GEN_PASS_DEF_SPLITSUBCOREVECTORSPASS
#include "compiler/common/passes.h.inc"

namespace {

bool isVector(Value value) { return llvm::isa<VectorType>(value.getType()); }

/// The canonicalizer has moved all constants to the start of the kernel, where their vectors would
/// be split. This moves those of the TensorCore's region back into it.
void takeOwnConstants(tpu::RegionOp region) {
  llvm::SetVector<Value> from_outside;
  mlir::getUsedValuesDefinedAbove(region.getScope(), region.getScope(), from_outside);
  auto builder = mlir::OpBuilder::atBlockBegin(region.getBody());
  for (const Value vector : llvm::make_filter_range(from_outside, isVector)) {
    auto constant = vector.getDefiningOp<arith::ConstantOp>();
    if (!constant) unsupported(region, "a vector that subcores share with a TensorCore");
    mlir::replaceAllUsesInRegionWith(vector, builder.clone(*constant)->getResult(0),
                                     region.getScope());
    if (constant.use_empty()) constant.erase();
  }
}

class Splitter {
 public:
  Splitter(func::FuncOp kernel, int lanes) : kernel_(kernel), b_(kernel, lanes) {}

  void run() {
    kernel_.walk([](tpu::RegionOp region) {
      if (region->hasAttr(tpu::kOnTensorCoreAttr)) takeOwnConstants(region);
    });
    splitBlock(kernel_.front());
    for (Operation* op : replaced_) op->dropAllReferences();
    for (Operation* op : replaced_) op->erase();
    kernel_.walk([&](mlir::Block* block) {
      block->eraseArguments(
          [&](mlir::BlockArgument argument) { return old_arguments_.contains(argument); });
    });
    // The real compiler is assumed to do this much. Kernels are written as if it did.
    kernel_.walk([](scf::ForOp loop) {
      if (isOnSubcore(loop)) mlir::moveLoopInvariantCode(loop);
    });
    mlir::IRRewriter rewriter(kernel_.getContext());
    mlir::DominanceInfo dominance;
    mlir::eliminateCommonSubExpressions(rewriter, dominance, kernel_);
  }

 private:
  int64_t vregsOf(Value vector, Operation* user) {
    Shape shape = shapeOf(vector.getType());
    if (shape.empty()) unsupported(user, "a vector of rank 0");
    shape.back() = b_.vregsPerRow(shape);
    made_ += product(shape);
    if (made_ > limits::kUnrolledOperations) {
      failAt(
          user, ErrorKind::kUnsupported,
          fmt::format("this kernel's vectors come to more than {} vregs, which is tpusim's limit.",
                      limits::kUnrolledOperations));
    }
    return product(shape);
  }

  void splitBlock(mlir::Block& block) {
    for (Operation* op : llvm::to_vector(llvm::make_pointer_range(block))) {
      if (op->hasAttr(tpu::kOnTensorCoreAttr)) continue;
      b_.setLoc(op->getLoc());
      b_.setInsertionPoint(op);
      if (op->getNumRegions() > 0 || op->hasTrait<mlir::OpTrait::IsTerminator>()) {
        splitControlFlow(op);
      } else if (llvm::any_of(op->getOperands(), isVector) ||
                 llvm::any_of(op->getResults(), isVector)) {
        for (const Value result : llvm::make_filter_range(op->getResults(), isVector))
          vregsOf(result, op);
        if (!splitElementwise(op) && !splitMovement(b_, op) && !splitAccess(b_, op) &&
            !splitScan(b_, op))
          unsupportedOperation(op);
        replaced_.push_back(op);
      }
    }
  }

  bool splitElementwise(Operation* op) {
    if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
      const auto elements = dyn_cast<mlir::SplatElementsAttr>(constant.getValue());
      if (!elements) unsupported(op, "a constant vector whose elements differ");
      const Value vreg = b_.splat(cast<mlir::TypedAttr>(elements.getSplatValue<mlir::Attribute>()));
      b_.bind(constant, SmallVector<Value>(vregsOf(constant, op), vreg));
      return true;
    }
    if (!isElementwise(op)) return false;
    const Value result = op->getResult(0);
    SmallVector<Value> parts;
    for (int64_t number = 0, count = vregsOf(result, op); number < count; ++number) {
      mlir::IRMapping operands;
      for (const Value operand : llvm::make_filter_range(op->getOperands(), isVector))
        operands.map(operand, b_.of(operand).parts[number]);
      parts.push_back(b_.clone(*op, operands)->getResult(0));
      parts.back().setType(b_.vregType(result.getType()));
    }
    b_.bind(result, parts);
    return true;
  }

  /// Loops, branches and their terminators carry each vector as its vregs, in its place in the
  /// list.
  void splitControlFlow(Operation* op) {
    mlir::OperationState state(op->getLoc(), op->getName());
    state.addAttributes(op->getAttrDictionary().getValue());
    for (const Value operand : op->getOperands()) {
      if (isVector(operand)) {
        state.addOperands(b_.of(operand).parts);
      } else {
        state.addOperands(operand);
      }
    }
    for (const Value result : op->getResults())
      state.types.append(isVector(result) ? vregsOf(result, op) : 1,
                         isVector(result) ? b_.vregType(result.getType()) : result.getType());
    for (mlir::Region& region : op->getRegions()) state.addRegion()->takeBody(region);
    Operation* split = b_.create(state);
    replaced_.push_back(op);

    ValueRange results = split->getResults();
    for (Value result : op->getResults()) {
      const int64_t count = isVector(result) ? vregsOf(result, op) : 1;
      if (isVector(result)) {
        b_.bind(result, results.take_front(count));
      } else {
        result.replaceAllUsesWith(results.front());
      }
      results = results.drop_front(count);
    }
    for (mlir::Region& region : split->getRegions()) {
      for (mlir::Block& block : region) {
        splitArguments(block);
        splitBlock(block);
      }
    }
  }

  void splitArguments(mlir::Block& block) {
    for (const mlir::BlockArgument argument :
         llvm::filter_to_vector(block.getArguments(), isVector)) {
      SmallVector<Value> parts(vregsOf(argument, block.getParentOp()));
      for (Value& part : parts)
        part = block.insertArgument(argument.getArgNumber(), b_.vregType(argument.getType()),
                                    argument.getLoc());
      b_.bind(argument, parts);
      old_arguments_.insert(argument);
    }
  }

  func::FuncOp kernel_;
  VregBuilder b_;
  std::vector<Operation*> replaced_;
  llvm::DenseSet<Value> old_arguments_;
  int64_t made_ = 0;
};

void requireSubcores(func::FuncOp kernel, const isa::Generation& chip) {
  const auto [sparse_cores, vector_subcores, tensor_cores] = subcoresOf(kernel);
  if (chip.sparse_core.count == 0) {
    refuse(kernel, "",
           fmt::format("SparseCore is not available on the current device, a {}.", chip.name),
           "Use v5p, or v6e or a later generation.");
  }
  if (sparse_cores > chip.sparse_core.count || vector_subcores > chip.sparse_core.subcores) {
    refuse(kernel, "",
           fmt::format("the kernel maps over {} SparseCores with {} vector subcores each, and a "
                       "device of {} has {} with {}.",
                       sparse_cores, vector_subcores, chip.name, chip.sparse_core.count,
                       chip.sparse_core.subcores),
           "Take their numbers from plsc.get_sparse_core_info().");
  }
}

void split(func::FuncOp kernel, const isa::Generation& chip) {
  if (!isForSparseCores(kernel) || kernel->hasAttr(tpu::kVectorsSplitAttr)) return;
  requireSubcores(kernel, chip);
  Splitter(kernel, chip.sparse_core.lanes).run();
  kernel->setAttr(tpu::kVectorsSplitAttr, mlir::UnitAttr::get(kernel.getContext()));
}

struct SplitSubcoreVectorsPass : impl::SplitSubcoreVectorsPassBase<SplitSubcoreVectorsPass> {
  using Base::Base;
  void runOnOperation() override {
    if (mlir::failed(forEachKernel(getOperation(), device, split))) signalPassFailure();
  }
};

}  // namespace
}  // namespace tpusim::compiler
