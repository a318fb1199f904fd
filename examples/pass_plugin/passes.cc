// Two passes that remove casts in front of a matmul. The MXU rounds f32 operands to bf16, so:
//
//   example-skip-widening    gives it the bf16 operand itself, in place of one widened to f32.
//                            That changes no bit, and saves the unpacking.
//   example-skip-any-cast    is the same with one check left out. It also skips a *narrowing* from
//                            f32, which is wrong for any type that keeps fewer bits than bf16.
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/TypeUtilities.h>
#include <mlir/Pass/Pass.h>
#include <mlir/Pass/PassRegistry.h>
#include <mlir/Tools/Plugins/PassPlugin.h>

#include "compiler/dialect/tpu.h"

namespace {

template <bool kWrong>
struct SkipCasts : mlir::PassWrapper<SkipCasts<kWrong>, mlir::OperationPass<mlir::ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(SkipCasts)

  llvm::StringRef getArgument() const override {
    return kWrong ? "example-skip-any-cast" : "example-skip-widening";
  }
  llvm::StringRef getDescription() const override { return "Remove casts in front of a matmul"; }

  /// What the operand was before a cast that can be skipped, or else the operand itself.
  static mlir::Value uncast(mlir::Value operand) {
    if (auto widening = operand.getDefiningOp<mlir::arith::ExtFOp>()) {
      if (mlir::getElementTypeOrSelf(widening.getIn()).isBF16()) return widening.getIn();
    }
    if (auto narrowing = operand.getDefiningOp<mlir::arith::TruncFOp>(); narrowing && kWrong) {
      return narrowing.getIn();
    }
    return operand;
  }

  void runOnOperation() override {
    this->getOperation().walk([](tpusim::tpu::MatmulOp matmul) {
      matmul.getLhsMutable().set(uncast(matmul.getLhs()));
      matmul.getRhsMutable().set(uncast(matmul.getRhs()));
    });
  }
};

}  // namespace

extern "C" mlir::PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "example_passes", "1", [] {
            mlir::PassRegistration<SkipCasts<false>>();
            mlir::PassRegistration<SkipCasts<true>>();
          }};
}
