#include "compiler/advice/editor.h"

#include <mlir/IR/Verifier.h>

#include "compiler/pipeline/pipeline.h"

namespace tpusim::compiler {
namespace {

/// Bounds the time that advice takes, since each attempt is a whole compilation.
constexpr int kMostAttemptsOfAKind = 10;

/// Gives the module a `@main` that only launches this kernel.
void launchAlone(ModuleOp module, func::FuncOp kernel) {
  if (Operation* main = module.lookupSymbol("main")) main->erase();
  kernel.setType(
      mlir::FunctionType::get(module.getContext(), kernel.front().getArgumentTypes(), {}));
  auto b = ImplicitLocOpBuilder::atBlockBegin(kernel.getLoc(), module.getBody());
  auto main = func::FuncOp::create(b, "main", signatureOf(kernel));
  b.setInsertionPointToEnd(main.addEntryBlock());
  func::ReturnOp::create(
      b, tpu::LaunchOp::create(b, main.getResultTypes(), kernel.getName(), main.getArguments())
             .getResults());
}

}  // namespace

KernelCopy::KernelCopy(ModuleOp original) : module_(cast<ModuleOp>(original->clone(copies_))) {}

void KernelCopy::setOperandType(size_t operand, Type type) const {
  const mlir::FunctionType signature = signatureOf(kernel());
  SmallVector<Type> inputs(signature.getInputs());
  inputs[operand] = type;
  kernel()->setAttr(tpu::kSignatureAttr,
                    mlir::TypeAttr::get(signature.clone(inputs, signature.getResults())));
}

void KernelCopy::setWindowParameter(size_t window, StringRef name, mlir::Attribute value) const {
  const auto all = kernel()->getAttrOfType<mlir::ArrayAttr>("window_params");
  if (!all) return;
  SmallVector<mlir::Attribute> windows(all.getValue());
  mlir::NamedAttrList parameters(dyn_cast<mlir::DictionaryAttr>(windows[window]));
  if (value) {
    parameters.set(name, value);
  } else {
    parameters.erase(name);
  }
  windows[window] = parameters.getDictionary(all.getContext());
  kernel()->setAttr("window_params", mlir::ArrayAttr::get(all.getContext(), windows));
}

Editor::Editor(ModuleOp module, const CompileOptions& options,
               const std::function<void(plan::Variant)>& take)
    : module_(module),
      options_(options),
      take_(take),
      chip_(isa::loadGeneration(options.device)),
      kernel_(kernelsOf(module).front()),
      input_windows_(signatureOf(function()).getNumInputs() - kernel_.dynamicAxes() -
                     kernel_.prefetched.size()) {
  const auto aliases = function()->getAttrOfType<mlir::DenseI64ArrayAttr>(tpu::kAliasesAttr);
  for (size_t window = 0; window < std::min(input_windows_, kernel_.windows.size()); ++window) {
    const WindowSpec& spec = kernel_.windows[window];
    const size_t operand = kernel_.dynamicAxes() + kernel_.prefetched.size() + window;
    if (spaceOf(spec.type, function()) == isa::Space::kVmem && !spec.elements &&
        arrayOf(window).getRank() == spec.type.getRank() &&
        !(aliases && llvm::is_contained(aliases.asArrayRef(), operand)))
      inputs_.push_back({spec, window, operand, arrayOf(window)});
  }
  llvm::sort(inputs_, [](const InputWindow& a, const InputWindow& b) {
    return std::pair(b.array.getNumElements(), a.window) <
           std::pair(a.array.getNumElements(), b.window);
  });
}

mlir::RankedTensorType Editor::arrayOf(size_t window) const {
  const mlir::FunctionType signature = signatureOf(function());
  return cast<mlir::RankedTensorType>(
      isOutput(window) ? signature.getResults()[window - input_windows_]
                       : signature.getInputs().take_back(input_windows_)[window]);
}

std::string Editor::place() const {
  isa::Site site;
  function().getBody().walk([&](Operation* op) {
    if (site.line <= 0) site = siteOf(op->getLoc());
  });
  return site.location();
}

std::string Editor::nameOf(size_t window) const {
  const auto named = dyn_cast<mlir::NameLoc>(kernel_.windows[window].argument.getLoc());
  if (named && !named.getName().getValue().contains('['))
    return fmt::format("`{}`", named.getName().str());
  return isOutput(window) ? fmt::format("output {}", window - input_windows_)
                          : fmt::format("input {}", window);
}

void Editor::attempt(plan::Variant variant, llvm::function_ref<bool(const KernelCopy&)> change) {
  if (attempts_[variant.kind] == kMostAttemptsOfAKind) return;
  const KernelCopy draft(module_);
  if (!change(draft)) return;
  ++attempts_[variant.kind];
  launchAlone(draft.module(), draft.kernel());
  try {
    const ErrorCatcher quietly(module_.getContext());
    if (mlir::failed(mlir::verify(draft.module()))) return;
    variant.program = std::move(compileImported(draft.module(), options_).kernels.front());
  } catch (const Error&) {
    return;  // A larger block may not fit, or the chip may lack a type.
  }
  take_(std::move(variant));
}

std::optional<size_t> gridAxisOf(const WindowSpec& window, int64_t axis) {
  if (!window.index_map) return std::nullopt;
  const auto index =
      dyn_cast<mlir::BlockArgument>(func::FuncOp(window.index_map).front().back().getOperand(axis));
  return index ? std::optional<size_t>(index.getArgNumber()) : std::nullopt;
}

std::vector<std::string> kernelModulesOf(ModuleOp module) {
  const mlir::SymbolTable symbols(module);
  llvm::DenseSet<Operation*> seen;
  std::vector<std::string> texts;
  for (tpu::LaunchOp launch : symbols.lookup<func::FuncOp>("main").getOps<tpu::LaunchOp>()) {
    auto kernel = symbols.lookup<func::FuncOp>(launch.getKernel());
    if (!seen.insert(kernel).second) continue;
    const mlir::OwningOpRef<ModuleOp> alone = ModuleOp::create(module.getLoc());
    mlir::SymbolTable own(*alone);
    own.insert(kernel.clone());
    kernel->getAttrDictionary().walk([&](mlir::FlatSymbolRefAttr name) {
      if (!own.lookup(name.getAttr())) own.insert(symbols.lookup(name.getAttr())->clone());
    });
    launchAlone(*alone, own.lookup<func::FuncOp>(kernel.getName()));
    llvm::raw_string_ostream stream(texts.emplace_back());
    alone.get().print(stream, mlir::OpPrintingFlags().enableDebugInfo());
  }
  return texts;
}

void makeVariants(ModuleOp module, const CompileOptions& options,
                  const plan::Bottlenecks& bottlenecks,
                  const std::function<void(plan::Variant)>& take) {
  const func::FuncOp kernel = kernelsOf(module).front();
  if (kernel->hasAttr(tpu::kExpandedAttr) || isForSparseCores(kernel)) return;
  Editor editor(module, options, take);
  tryBothCores(editor);
  tryScalingProducts(editor);
  if (bottlenecks.waits_for_copies) tryTwoBuffers(editor);
  if (bottlenecks.converts_types || bottlenecks.waits_for_copies) tryOtherStorage(editor);
  if (bottlenecks.converts_types) tryOtherCasts(editor);
  if (bottlenecks.has_slack) tryOtherBlocks(editor);
  if (bottlenecks.has_slack || bottlenecks.moves_data) tryOtherOrders(editor);
}

}  // namespace tpusim::compiler
