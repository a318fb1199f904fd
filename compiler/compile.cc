#include "compiler/compile.h"

#include <mlir/Pass/PassManager.h>
#include <mlir/Pass/PassRegistry.h>
#include <mlir/Tools/Plugins/PassPlugin.h>
#include <mlir/Transforms/Passes.h>

#include <filesystem>

#include "compiler/borrowed_context.h"
#include "compiler/diagnostics.h"
#include "compiler/import/import.h"
#include "compiler/import/masks.h"
#include "compiler/import/parse.h"
#include "compiler/import/shardings.h"
#include "compiler/lower/lower.h"
#include "compiler/passes.h"
#include "compiler/types.h"
#include "compiler/xla_flags.h"
#include "isa/listing.h"

namespace tpusim::compiler {
namespace {

CompiledModule fromListing(std::string_view text, const std::string& name,
                           const CompileOptions& options) {
  if (!options.passes.empty() || options.after_pass)
    badInput("{} is a listing, which no MLIR pass can run on", name);
  isa::Program program = isa::parseListing(text, name);
  isa::Generation chip =
      isa::loadGeneration(options.device.empty() ? program.device : options.device);
  try {
    return moduleOf(std::move(program), std::move(chip));
  } catch (const Error& error) {
    badInput("{}: {}", name, error.what());
  }
}

class Pipeline {
 public:
  Pipeline(ModuleOp module, const CompileOptions& options) : module_(module), options_(options) {}

  /// Everything before the layouts.
  void prepare() {
    announce("import");
    for (const std::string& pass : options_.passes) runNamed(pass);
    // General passes would undo choices that were made for a device, so they run only before those.
    const bool is_bound = module_->hasAttr(tpu::kDeviceAttr);
    run(createExpandGridPass());
    if (!is_bound) {
      run(mlir::createCanonicalizerPass());
      run(mlir::createCSEPass());
    }
    run(createLegalizePass({options_.device, options_.compat}));
    run(createTileMemoryPass({options_.device}));
    run(createCheckAlignmentPass());
  }

  void layOut(bool searches) {
    run(searches ? createSearchLayoutsPass({options_.device})
                 : createAssignLayoutsPass({options_.device}));
  }

 private:
  void announce(StringRef pass) {
    if (!options_.after_pass) return;
    std::string text;
    llvm::raw_string_ostream stream(text);
    module_.print(stream, mlir::OpPrintingFlags().enableDebugInfo());
    options_.after_pass(pass, text);
  }

  void run(std::unique_ptr<mlir::Pass> pass) {
    mlir::PassManager manager(module_.getContext(), ModuleOp::getOperationName());
    const StringRef name = pass->getArgument();
    manager.addPass(std::move(pass));
    run(manager, name);
  }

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
    run(manager, call.substr(call.rfind('(') + 1));
  }

  void run(mlir::PassManager& manager, StringRef name) {
    const ErrorCatcher errors(module_.getContext());
    if (mlir::failed(manager.run(module_)))
      errors.rethrow(fmt::format("the pass '{}' failed", name.str()));
    module_->removeAttr(kRequestedDeviceAttr);
    announce(name);
  }

  ModuleOp module_;
  const CompileOptions& options_;
};

void lowerModule(ModuleOp module, CompiledModule& compiled) {
  auto main = module.lookupSymbol<func::FuncOp>("main");
  if (!main || !main.getBody().hasOneBlock())
    badInput("the module needs a @main, of one block, that launches its kernels");
  llvm::DenseMap<Value, size_t> arrays;
  for (const Value input : main.getArguments()) {
    arrays.try_emplace(input, arrays.size());
    compiled.inputs.push_back(arrayTypeOf(input.getType(), main));
  }
  const auto numbersOf = [&](Operation& op) {
    std::vector<size_t> numbers;
    for (const Value operand : op.getOperands()) numbers.push_back(arrays.at(operand));
    return numbers;
  };
  llvm::StringMap<size_t> kernels;
  for (Operation& op : main.front().without_terminator()) {
    auto launch = dyn_cast<tpu::LaunchOp>(op);
    if (!launch) unsupportedOnHost(siteOf(op.getLoc()), op.getName().getStringRef());
    const auto [kernel, is_new] = kernels.try_emplace(launch.getKernel(), compiled.kernels.size());
    if (is_new) {
      compiled.kernels.push_back(
          lower(module.lookupSymbol<func::FuncOp>(launch.getKernel()), compiled.chip));
      isa::verify(compiled.kernels.back(), compiled.chip);
    }
    compiled.launches.push_back({kernel->second, numbersOf(op)});
    for (const Value result : op.getResults()) arrays.try_emplace(result, arrays.size());
  }
  compiled.outputs = numbersOf(main.front().back());
  for (size_t output = 0; output < main.getNumResults(); ++output) {
    if (main.getResultAttr(output, kMaskAttr)) compiled.masks.push_back(output);
  }
  readShardings(main, compiled);
}

}  // namespace

CompiledModule moduleOf(isa::Program program, isa::Generation chip) {
  isa::verify(program, chip);
  CompiledModule module{std::move(chip)};
  Launch& launch = module.launches.emplace_back();
  for (const isa::Buffer* input : program.inputs()) {
    launch.operands.push_back(module.inputs.size());
    module.inputs.push_back(input->type);
  }
  for (size_t i = 0; i < program.outputs().size(); ++i)
    module.outputs.push_back(module.inputs.size() + i);
  module.kernels.push_back(std::move(program));
  return module;
}

CompiledModule compile(std::string_view contents, const std::string& name,
                       const CompileOptions& options) try {
  const bool searches = options.layouts == "best";
  if (!searches && options.layouts != "mosaic")
    badInput("layouts must be mosaic or best, not '{}'", options.layouts);
  if (isa::isListing(contents)) return fromListing(contents, name, options);

  registerPasses();
  const BorrowedContext context(contents.size());
  const mlir::OwningOpRef<ModuleOp> module =
      parseModule(contents, name, context.get(), options.provenance);
  if (module.get().getBody()->empty()) badInput("{} is empty", name);
  CompiledModule compiled;
  if (const std::optional<Warning> warning =
          importModule(*module, options.input_shapes, options.provenance))
    compiled.warnings.push_back(*warning);
  applyXlaFlags(*module, options.xla_flags);
  if (!options.bills_hbm) {
    for (func::FuncOp kernel : kernelsOf(*module))
      kernel->setAttr(tpu::kHbmBilledAttr, mlir::UnitAttr::get(context.get()));
  }
  Pipeline pipeline(*module, options);
  pipeline.prepare();
  compiled.chip = bindDevice(*module, options.device);
  if (searches) {
    const mlir::OwningOpRef<ModuleOp> usual = module.get().clone();
    CompiledModule baseline{compiled.chip};
    Pipeline(*usual, {.device = options.device}).layOut(/*searches=*/false);
    lowerModule(*usual, baseline);
    compiled.baselines = std::move(baseline.kernels);
  }
  pipeline.layOut(searches);
  lowerModule(*module, compiled);
  return compiled;
} catch (const std::bad_alloc&) {
  outOfMemoryCompiling(name);
}

void outOfMemoryCompiling(std::string_view name) {
  fail(ErrorKind::kUnsupported,
       "this machine ran out of memory while compiling {}. A kernel is unrolled to an instruction "
       "for each vreg: use smaller blocks, or a loop",
       name);
}

std::vector<std::string> splitPipeline(std::string_view pipeline) {
  std::vector<std::string> passes;
  std::vector<std::string> anchors;
  std::string current;
  const auto flush = [&] {
    std::string pass = StringRef(std::exchange(current, "")).trim().str();
    if (pass.empty()) return;
    for (size_t depth = anchors.size(); depth-- > 0;) {
      if (depth > 0 || anchors[0] != ModuleOp::getOperationName())
        pass = fmt::format("{}({})", anchors[depth], pass);
    }
    passes.push_back(pass);
  };
  int braces = 0;
  for (const char c : pipeline) {
    braces += (c == '{' ? 1 : 0) - (c == '}' ? 1 : 0);
    if (braces > 0 || (c != '(' && c != ')' && c != ',')) {
      current += c;
    } else if (c == '(') {
      anchors.push_back(StringRef(std::exchange(current, "")).trim().str());
    } else {
      flush();
      if (c == ')' && anchors.empty()) braces = INT_MIN / 2;
      if (c == ')' && !anchors.empty()) anchors.pop_back();
    }
  }
  if (braces != 0 || !anchors.empty())
    badInput("the brackets of the pipeline '{}' do not match", pipeline);
  flush();
  return passes;
}

void loadPassPlugin(const std::string& path) {
#ifdef TPUSIM_SELF_CONTAINED
  // The plugin would register its passes with an MLIR of its own.
  badInput("cannot load the plugin {}: the wheel's tools take none. Use those of `cmake --install`",
           path);
#else
  // Without a folder, the loader would search its own paths and not the working directory.
  llvm::Expected<mlir::PassPlugin> plugin =
      mlir::PassPlugin::load(std::filesystem::absolute(path).string());
  if (!plugin) badInput("cannot load the plugin {}: {}", path, llvm::toString(plugin.takeError()));
  plugin->registerPassRegistryCallbacks();
#endif
}

}  // namespace tpusim::compiler
