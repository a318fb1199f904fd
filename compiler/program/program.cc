#include "compiler/program/program.h"

#include <mlir/Pass/PassManager.h>
#include <mlir/Pass/PassRegistry.h>

#include "compiler/common/passes.h"
#include "compiler/import/masks.h"
#include "compiler/import/xla_flags.h"
#include "compiler/program/ir/attribute_names.h"
#include "compiler/program/make_plan.h"
#include "compiler/program/steps.h"

namespace tpusim::program {

#define GEN_PASS_DECL
#include "compiler/program/passes.h.inc"
#define GEN_PASS_DEF_INLINEPASS
#define GEN_PASS_DEF_PARTITIONPASS
#define GEN_PASS_DEF_EXPANDPASS
#define GEN_PASS_DEF_SIMPLIFYPASS
#define GEN_PASS_DEF_FUSEPASS
#define GEN_PASS_DEF_OFFLOADPASS
#define GEN_PASS_DEF_ORDERPASS
#define GEN_PASS_DEF_ASSIGNBUFFERSPASS
#define GEN_PASS_DEF_TILEPASS
#include "compiler/program/passes.h.inc"

namespace {

#define GEN_PASS_REGISTRATION
#include "compiler/program/passes.h.inc"

isa::Generation chipOf(ModuleOp module, const std::string& device) {
  isa::Generation chip = compiler::bindDevice(module, device);
  if (const auto limit = module->getAttrOfType<mlir::IntegerAttr>(kScopedVmemAttr)) {
    chip.memory.scoped_vmem_bytes = static_cast<int64_t>(
        limit.getValue().getLimitedValue(static_cast<uint64_t>(chip.memory.vmem_bytes)));
  }
  return chip;
}

/// A pass that is one of the functions of steps.h.
template <typename Base, auto kStep>
struct StepPass : Base {
  using Base::Base;
  void runOnOperation() override {
    ModuleOp module = this->getOperation();
    const auto run = [&] {
      if constexpr (std::is_invocable_v<decltype(kStep), ModuleOp>) {
        kStep(module);
      } else {
        kStep(module, chipOf(module, this->device));
      }
      module->setAttr(kStageAttr, mlir::StringAttr::get(module.getContext(), this->getArgument()));
    };
    if (mlir::failed(compiler::reportingErrors(module, run))) this->signalPassFailure();
  }
};

struct InlinePass : StepPass<impl::InlinePassBase<InlinePass>, inlineCalls> {};
struct PartitionPass : StepPass<impl::PartitionPassBase<PartitionPass>, partition> {};
struct ExpandPass : StepPass<impl::ExpandPassBase<ExpandPass>, expand> {};
struct SimplifyPass : StepPass<impl::SimplifyPassBase<SimplifyPass>, simplify> {};
struct OffloadPass : StepPass<impl::OffloadPassBase<OffloadPass>, offload> {};
struct OrderPass : StepPass<impl::OrderPassBase<OrderPass>, orderForOverlap> {};
struct FusePass : StepPass<impl::FusePassBase<FusePass>, fuse> {
  using StepPass::StepPass;
};
struct AssignBuffersPass : StepPass<impl::AssignBuffersPassBase<AssignBuffersPass>, assignBuffers> {
  using StepPass::StepPass;
};
struct TilePass : StepPass<impl::TilePassBase<TilePass>, writeKernels> {
  using StepPass::StepPass;
};

void runPasses(ModuleOp module, const compiler::CompileOptions& options) {
  std::unique_ptr<mlir::Pass> passes[] = {createInlinePass(),
                                          createPartitionPass(),
                                          createExpandPass(),
                                          createSimplifyPass(),
                                          createFusePass({options.device}),
                                          createOffloadPass(),
                                          createOrderPass(),
                                          createAssignBuffersPass({options.device}),
                                          createTilePass({options.device})};
  auto* first = std::begin(passes);
  if (const auto done = module->getAttrOfType<mlir::StringAttr>(kStageAttr)) {
    first = llvm::find_if(passes, [&](const auto& pass) { return pass->getArgument() == done; });
    if (first++ == std::end(passes))
      badInput("the module's {} names no pass of this tpusim", kStageAttr.str());
  }
  for (std::unique_ptr<mlir::Pass>& pass : llvm::make_range(first, std::end(passes))) {
    const StringRef name = pass->getArgument();
    mlir::PassManager manager(module.getContext(), ModuleOp::getOperationName());
    manager.addPass(std::move(pass));
    const compiler::ErrorCatcher errors(module.getContext());
    if (mlir::failed(manager.run(module)))
      errors.blameOurselves(fmt::format("tpusim's pass '{}' failed", name.str()));
    if (!options.after_pass) continue;
    std::string text;
    llvm::raw_string_ostream stream(text);
    module.print(stream, mlir::OpPrintingFlags().enableDebugInfo());
    options.after_pass(name, text);
  }
}

}  // namespace

void registerDialect(mlir::DialectRegistry& registry) { registry.insert<ProgramDialect>(); }
void registerPasses() { registerProgramPasses(); }

bool isProgram(ModuleOp module) {
  if (module->hasAttr(kStageAttr)) return true;
  auto main = module.lookupSymbol<func::FuncOp>("main");
  if (!main || llvm::any_of(main.getArgumentTypes(), llvm::IsaPred<mlir::MemRefType>)) return false;
  bool has_kernels = false;
  bool has_masks = false;
  bool has_others = false;
  const auto servesMask = [](Operation* user) {
    return compiler::makesMask(user) || compiler::isZeros(user);
  };
  module.walk([&](Operation* op) {
    if (!llvm::isa_and_present<hlo::StablehloDialect, hlo::ChloDialect>(op->getDialect())) return;
    const bool is_mask = compiler::convertsMask(op) || compiler::makesMask(op) ||
                         (compiler::isZeros(op) && llvm::all_of(op->getUsers(), servesMask));
    (isPallasCall(op) ? has_kernels : is_mask ? has_masks : has_others) = true;
  });
  return has_others || (has_masks && !has_kernels);
}

plan::Plan compileProgram(ModuleOp module, const compiler::CompileOptions& options,
                          KernelCompiler compile_kernel) {
  mlir::Builder builder(module.getContext());
  if (!options.topology.empty())
    module->setAttr(kTopologyAttr, builder.getStringAttr(options.topology));
  if (const std::optional<int64_t> limit = compiler::scopedVmemBytesIn(options.xla_flags))
    module->setAttr(kScopedVmemAttr, builder.getI64IntegerAttr(*limit));
  if (!options.chips.empty()) {
    module->setAttr(kChipsAttr,
                    builder.getArrayAttr(llvm::map_to_vector(
                        options.chips, [&](const std::vector<int>& own) -> mlir::Attribute {
                          return builder.getDenseI32ArrayAttr(own);
                        })));
  }
  runPasses(module, options);
  return makePlan(module, options, compile_kernel);
}

}  // namespace tpusim::program
