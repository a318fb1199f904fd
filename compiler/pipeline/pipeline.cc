#include "compiler/pipeline/pipeline.h"

#include <mlir/Pass/PassManager.h>
#include <mlir/Pass/PassRegistry.h>
#include <mlir/Transforms/Passes.h>

#include "compiler/common/diagnostics.h"
#include "compiler/common/passes.h"
#include "compiler/common/types.h"
#include "compiler/import/masks.h"
#include "compiler/import/parse.h"
#include "compiler/import/shardings.h"
#include "compiler/lower/lower.h"
#include "compiler/pipeline/canonicalize.h"

namespace tpusim::compiler {
namespace {

class PassRunner {
 public:
  PassRunner(ModuleOp module, const CompileOptions& options) : module_(module), options_(options) {}

  /// Runs all the passes that come before layout assignment.
  void prepare() {
    announce("import");
    for (const UserPass& pass : options_.passes) {
      if (pass.rewrite) {
        rewriteText(pass);
      } else {
        runNamed(pass.name);
      }
    }
    // General passes would undo choices that were made for a device, so they run only before those.
    const bool is_bound = module_->hasAttr(tpu::kDeviceAttr);
    run(createExpandGridPass());
    if (!is_bound) {
      run(createLinearCanonicalizer());
      run(mlir::createCSEPass());
    }
    if (llvm::any_of(kernelsOf(module_), isForSparseCores))
      run(createSplitSubcoreVectorsPass({options_.device}));
    run(createLegalizePass({options_.device, options_.compat}));
    run(createTileMemoryPass({options_.device}));
    run(createCheckAlignmentPass());
  }

  void layOut(bool searches) {
    run(searches ? createSearchLayoutsPass({options_.device})
                 : createAssignLayoutsPass({options_.device}));
  }

 private:
  std::string text() {
    std::string text;
    llvm::raw_string_ostream stream(text);
    module_.print(stream, mlir::OpPrintingFlags().enableDebugInfo());
    return text;
  }

  void announce(StringRef pass) {
    if (options_.after_pass) options_.after_pass(pass, text());
  }

  void rewriteText(const UserPass& pass) {
    const std::string rewritten = pass.rewrite(text());
    const std::string name = fmt::format("what the pass '{}' returned", pass.name);
    const ErrorCatcher errors(module_.getContext());
    const ParsedModule parsed =
        tryParseModule(rewritten, name, module_.getContext(), Provenance::kThisProcess);
    if (!parsed.module) errors.blameInput(name + " is not valid MLIR");
    module_.getBodyRegion().takeBody(parsed.module.get().getBodyRegion());
    module_->setAttrs(parsed.module.get()->getAttrDictionary());
    announce(pass.name);
  }

  void run(std::unique_ptr<mlir::Pass> pass) {
    mlir::PassManager manager(module_.getContext(), ModuleOp::getOperationName());
    const StringRef name = pass->getArgument();
    manager.addPass(std::move(pass));
    const ErrorCatcher errors(module_.getContext());
    if (mlir::failed(manager.run(module_)))
      errors.blameOurselves(fmt::format("tpusim's pass '{}' failed", name.str()));
    announce(name);
  }

  /// Runs a pass that the user asked for.
  void runNamed(const std::string& pass) {
    mlir::PassManager manager(module_.getContext(), ModuleOp::getOperationName(),
                              mlir::PassManager::Nesting::Implicit);
    std::string problem;
    llvm::raw_string_ostream stream(problem);
    if (mlir::failed(mlir::parsePassPipeline(pass, manager, stream))) {
      const StringRef reason = StringRef(problem).rsplit("error: ").second.split('\n').first;
      badInput("cannot add the pass '{}': {}. `tpu-opt --help` lists the passes and their options",
               pass, reason.empty() ? StringRef(problem).split('\n').first.str() : reason.str());
    }
    const StringRef call = StringRef(pass).split('{').first.rtrim(')');
    if (!options_.device.empty()) {
      module_->setAttr(kRequestedDeviceAttr,
                       mlir::StringAttr::get(module_.getContext(), options_.device));
    }
    const StringRef name = call.substr(call.rfind('(') + 1);
    const ErrorCatcher errors(module_.getContext());
    if (mlir::failed(manager.run(module_)))
      errors.blameInput(fmt::format("the pass '{}' failed", name.str()));
    module_->removeAttr(kRequestedDeviceAttr);
    announce(name);
  }

  ModuleOp module_;
  const CompileOptions& options_;
};

isa::Program verifiedLowering(func::FuncOp kernel, const isa::Generation& chip,
                              bool with_debug_info) {
  isa::Program program = lower(kernel, chip, with_debug_info);
  try {
    isa::verify(program, chip);
  } catch (const Error& error) {
    throw error.asOurGap("tpusim lowered this kernel to a program that it cannot run");
  }
  return program;
}

plan::Plan lowerModule(ModuleOp module, const isa::Generation& chip, bool with_debug_info) {
  auto main = module.lookupSymbol<func::FuncOp>("main");
  if (!main || !main.getBody().hasOneBlock())
    badInput("the module needs a @main, of one block, that launches its kernels");
  plan::Plan plan{chip};
  llvm::DenseMap<Value, plan::ArrayId> arrays;
  for (const Value input : main.getArguments()) {
    arrays[input] = plan.add({arrayTypeOf(input.getType(), main)});
    plan.main.parameters.push_back(arrays[input]);
  }
  const auto operandsOf = [&](Operation& op) {
    std::vector<plan::ArrayId> ids;
    for (const Value operand : op.getOperands()) ids.push_back(arrays.at(operand));
    return ids;
  };
  llvm::StringMap<size_t> kernels;
  for (Operation& op : main.front().without_terminator()) {
    auto launch = dyn_cast<tpu::LaunchOp>(op);
    if (!launch) unsupportedByName(siteOf(op.getLoc()), op.getName().getStringRef());
    const auto [kernel, is_new] = kernels.try_emplace(launch.getKernel(), plan.kernels.size());
    if (is_new) {
      plan.kernels.push_back(verifiedLowering(module.lookupSymbol<func::FuncOp>(launch.getKernel()),
                                              chip, with_debug_info));
    }
    plan::Step step{.work = plan::Launch{kernel->second},
                    .operands = operandsOf(op),
                    .site = siteOf(op.getLoc()),
                    .scope = scopeOf(op.getLoc())};
    for (const isa::Buffer* output : plan.kernels[kernel->second].outputs())
      step.results.push_back(plan.add({output->type}));
    for (const auto [result, id] : llvm::zip(op.getResults(), step.results)) arrays[result] = id;
    plan.main.steps.push_back(std::move(step));
  }
  plan.main.results = operandsOf(main.front().back());
  readShardings(main, plan);
  for (const auto [number, output] : llvm::enumerate(plan.outputs))
    output.is_mask = main.getResultAttr(number, kMaskAttr) != nullptr;
  return plan;
}

}  // namespace

plan::Plan compileImported(ModuleOp module, const CompileOptions& options) {
  const bool searches = options.layouts == "best";
  PassRunner passes(module, options);
  passes.prepare();
  const isa::Generation chip = bindDevice(module, options.device);
  std::vector<isa::Program> baselines;
  if (searches) {
    const mlir::OwningOpRef<ModuleOp> usual = module.clone();
    PassRunner(*usual, {.device = options.device}).layOut(/*searches=*/false);
    baselines = lowerModule(*usual, chip, options.with_debug_info).kernels;
  }
  passes.layOut(searches);
  plan::Plan plan = lowerModule(module, chip, options.with_debug_info);
  for (const auto [number, baseline] : llvm::enumerate(baselines))
    plan.baselines[number] = std::move(baseline);
  return plan;
}

}  // namespace tpusim::compiler
