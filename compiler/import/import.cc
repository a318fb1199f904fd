#include "compiler/import/import.h"

#include <llvm/Support/Base64.h>
#include <llvm/Support/JSON.h>

#include "compiler/common/diagnostics.h"
#include "compiler/common/passes.h"
#include "compiler/common/types.h"
#include "compiler/dialect/stablehlo.h"
#include "compiler/import/deserialize.h"
#include "compiler/import/masks.h"
#include "compiler/import/mosaic_kernel.h"
#include "compiler/import/parse.h"
#include "compiler/import/shardings.h"
#include "compiler/import/shorthands.h"
#include "compiler/import/subcores.h"
#include "isa/limits.h"

namespace tpusim::compiler {

#define GEN_PASS_DEF_IMPORTPASS
#include "compiler/common/passes.h.inc"

namespace {

constexpr llvm::StringLiteral kMain = "main";

/// Deserializes and verifies a Mosaic module, and returns its kernel.
func::FuncOp prepare(ModuleOp mosaic, Provenance provenance) {
  if (isSerialized(mosaic)) deserialize(mosaic);
  verifyKernel(mosaic, provenance);
  expandShorthands(mosaic);
  joinSubcoreFunctions(mosaic);
  return findKernel(mosaic);
}

/// Builds the imported module: `@main`, and the functions of every kernel that it launches.
class Importer {
 public:
  Importer(mlir::Location location, mlir::FunctionType type, Provenance provenance)
      : provenance_(provenance),
        module_(ModuleOp::create(location)),
        symbols_(*module_),
        main_(func::FuncOp::create(location, kMain, type)),
        builder_(location, location.getContext()) {
    symbols_.insert(main_);
    builder_.setInsertionPointToEnd(main_.addEntryBlock());
  }

  ValueRange arguments() { return main_.getArguments(); }

  /// Moves a Mosaic module's functions into the imported module, renaming them where their names
  /// are taken.
  void adopt(ModuleOp mosaic, func::FuncOp kernel, mlir::FunctionType signature, StringRef name) {
    kernel->setAttr(tpu::kSignatureAttr, mlir::TypeAttr::get(signature));
    kernel->setAttr(tpu::kNameAttr, builder_.getStringAttr(name));
    mlir::SymbolTable own(mosaic);
    const auto functions = llvm::to_vector(mosaic.getOps<func::FuncOp>());
    for (func::FuncOp function : functions) {
      if (symbols_.lookup(function.getName())) (void)own.renameToUnique(function, {&symbols_});
    }
    for (func::FuncOp function : functions) {
      function->remove();
      symbols_.insert(function);
    }
  }

  ValueRange launch(func::FuncOp kernel, ValueRange operands) {
    return tpu::LaunchOp::create(builder_, signatureOf(kernel).getResults(), kernel.getName(),
                                 operands)
        .getResults();
  }

  /// Walks a function of a StableHLO module, importing each kernel that it launches. Returns the
  /// imported values of its results.
  SmallVector<Value> follow(func::FuncOp function, ValueRange operands) {
    if (!function.getBody().hasOneBlock() || !active_.insert(function).second) {
      unsupported(function, "host functions that branch, recurse or have no body");
    }
    if (active_.size() > limits::kRegionDepth || ++calls_ > limits::kCalls) {
      failAt(function, ErrorKind::kUnsupported,
             fmt::format("the module is past tpusim's limit of {} calls, nested {} deep.",
                         limits::kCalls, limits::kRegionDepth));
    }
    SmallVector<Value> results = follow(function.front(), operands);
    active_.erase(function);
    return results;
  }

  SmallVector<Value> follow(mlir::Block& block, ValueRange operands) {
    mlir::IRMapping values;
    values.map(block.getArguments(), operands);
    const auto operandsOf = [&](Operation& op) {
      return llvm::map_to_vector(op.getOperands(),
                                 [&](Value value) { return values.lookup(value); });
    };
    const auto servesMask = [](Operation* user) { return makesMask(user) || isZeros(user); };
    for (Operation& op : block.without_terminator()) {
      auto custom = dyn_cast<stablehlo::CustomCallOp>(op);
      if (auto call = dyn_cast<func::CallOp>(op)) {
        auto callee =
            mlir::SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(call, call.getCalleeAttr());
        values.map(op.getResults(), follow(callee, operandsOf(op)));
      } else if (auto map = dyn_cast<sdy::ManualComputationOp>(op)) {
        shardings_.enter(map, operandsOf(op));
        const SmallVector<Value> results = follow(map.getBody().front(), operandsOf(op));
        shardings_.leave(map, results);
        values.map(op.getResults(), results);
      } else if (custom && custom.getCallTargetName() == "tpu_custom_call") {
        builder_.setLoc(op.getLoc());
        values.map(op.getResults(), launch(kernelOf(custom), operandsOf(op)));
      } else if (convertsMask(&op) &&
                 (isMask(op.getResult(0).getType()) || !masks_.contains(operandsOf(op)[0]))) {
        values.map(op.getResults(), operandsOf(op));
      } else if (makesMask(&op) && op.getOperand(0).hasOneUse() &&
                 op.getOperand(0).getDefiningOp<stablehlo::CustomCallOp>()) {
        values.map(op.getResult(0), values.lookup(op.getOperand(0)));
        masks_.insert(values.lookup(op.getOperand(0)));
      } else if (!isZeros(&op) || !llvm::all_of(op.getUsers(), servesMask)) {
        const StringRef name = custom ? custom.getCallTargetName() : op.getName().getStringRef();
        unsupportedByName(siteOf(op.getLoc()), name);
      }
    }
    return operandsOf(block.back());
  }

  /// Makes `target` the imported module.
  void finish(ValueRange results, ModuleOp target) {
    func::ReturnOp::create(builder_, results);
    shardings_.record(main_, results);
    for (const auto [position, result] : llvm::enumerate(results)) {
      if (masks_.contains(result)) main_.setResultAttr(position, kMaskAttr, builder_.getUnitAttr());
    }
    target.getBodyRegion().takeBody(module_->getBodyRegion());
    target->setDiscardableAttrs(
        {builder_.getNamedAttr(tpu::kFormatAttr, builder_.getI64IntegerAttr(tpu::kFormatVersion))});
  }

 private:
  func::FuncOp kernelOf(stablehlo::CustomCallOp call) {
    const auto type = builder_.getFunctionType(call.getOperandTypes(), call.getResultTypes());
    func::FuncOp& kernel = kernels_[{call->getAttrDictionary(), type}];
    if (kernel) return kernel;

    const std::string place = siteOf(call.getLoc()).location();
    const auto text = llvm::dyn_cast_or_null<mlir::StringAttr>(call.getBackendConfigAttr());
    llvm::Expected<llvm::json::Value> json = llvm::json::parse(text ? text.getValue() : "");
    if (!json)
      badInput("{}: backend_config is not JSON: {}", place, llvm::toString(json.takeError()));
    const llvm::json::Object* config = json->getAsObject();
    const llvm::json::Object* inner = config ? config->getObject("custom_call_config") : nullptr;
    const std::optional<StringRef> body = inner ? inner->getString("body") : std::nullopt;
    std::vector<char> bytecode;
    if (!body || llvm::errorToBool(llvm::decodeBase64(*body, bytecode))) {
      badInput("{}: backend_config has no kernel body in base64, or it is cut short", place);
    }

    try {
      auto mosaic = parseModule({bytecode.data(), bytecode.size()}, "the kernel's body",
                                call.getContext(), provenance_);
      std::vector<char> locations;
      if (const std::optional<StringRef> encoded = inner->getString("debug_locations");
          encoded && !llvm::errorToBool(llvm::decodeBase64(*encoded, locations))) {
        restoreLocations(
            *mosaic, *parseModule({locations.data(), locations.size()},
                                  "the kernel's debug_locations", call.getContext(), provenance_));
      }
      kernel = prepare(*mosaic, provenance_);
      const auto name = call->getAttrOfType<mlir::StringAttr>("kernel_name");
      adopt(*mosaic, kernel, type, name ? name.getValue() : kernel.getName());
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kInput) throw;
      throw error.within(place);
    }
    copyOptions(call, *config, kernel);
    return kernel;
  }

  void copyColours(const llvm::json::Object& call_config, int64_t operands, func::FuncOp kernel) {
    constexpr int64_t kVmemColour = 1;
    SmallVector<int64_t> in_vmem;
    for (const bool is_output : {false, true}) {
      const llvm::json::Array* colours = call_config.getArray(
          is_output ? "output_memory_space_colors" : "input_memory_space_colors");
      for (size_t i = 0; colours && i < colours->size(); ++i) {
        const llvm::json::Object* entry = (*colours)[i].getAsObject();
        if (!entry || entry->getInteger("color") != kVmemColour) continue;
        const llvm::json::Array* path = entry->getArray("shape_index");
        const int64_t result =
            path && !path->empty() ? path->front().getAsInteger().value_or(0) : 0;
        in_vmem.push_back(is_output ? operands + result
                                    : entry->getInteger("operand_index").value_or(0));
      }
    }
    if (!in_vmem.empty()) kernel->setAttr(tpu::kInVmemAttr, builder_.getDenseI64ArrayAttr(in_vmem));
  }

  void copyOptions(stablehlo::CustomCallOp call, const llvm::json::Object& config,
                   func::FuncOp kernel) {
    const llvm::json::Object& call_config = *config.getObject("custom_call_config");
    if (const std::optional<int64_t> id = call_config.getInteger("collective_id"))
      kernel->setAttr(tpu::kCollectiveIdAttr, builder_.getI64IntegerAttr(*id));
    for (const auto& [key, attribute] :
         {std::pair<StringRef, StringRef>("skip_device_barrier", tpu::kSkipBarrierAttr),
          {"disable_bounds_checks", tpu::kNoBoundsChecksAttr},
          {"disable_semaphore_checks", tpu::kNoSemaphoreChecksAttr}}) {
      if (call_config.getBoolean(key).value_or(false))
        kernel->setAttr(attribute, builder_.getUnitAttr());
    }
    if (const llvm::json::Object* sparse = config.getObject("sparse_core_config");
        sparse && sparse->getString("tiling") == "TILING_COMPACT")
      kernel->setAttr(tpu::kTensorCoreTilesAttr, builder_.getUnitAttr());
    copyColours(call_config, call.getNumOperands(), kernel);
    if (const llvm::json::Array* scoped = config.getArray("scoped_memory_configs");
        scoped && !scoped->empty()) {
      const llvm::json::Object* vmem = scoped->front().getAsObject();
      if (const std::optional<int64_t> size = vmem ? vmem->getInteger("size") : std::nullopt) {
        kernel->setAttr(tpu::kVmemLimitAttr, builder_.getI64IntegerAttr(*size));
      }
    }
    const llvm::json::Array none;
    for (const llvm::json::Value& entry :
         config.getArray("flag_configs") ? *config.getArray("flag_configs") : none) {
      const llvm::json::Object* flag = entry.getAsObject();
      if (!flag ||
          !flag->getString("flag_type").value_or("").equals_insensitive("xla_mosaic_compat_mode"))
        continue;
      const llvm::json::Object* value = flag->getObject("value");
      const std::optional<bool> is_on = value ? value->getBoolean("boolean_value") : std::nullopt;
      if (!is_on)
        failAt(call, ErrorKind::kInput, "the flag xla_mosaic_compat_mode must be True or False");
      kernel->setAttr(tpu::kCompatAttr, builder_.getBoolAttr(*is_on));
    }
    const mlir::ArrayAttr aliases = call.getOutputOperandAliasesAttr();
    if (!aliases || aliases.empty()) return;
    SmallVector<int64_t> operands(call.getNumResults(), -1);
    for (const auto alias : aliases.getAsRange<stablehlo::AliasAttr>()) {
      const size_t result = alias.getOutput().empty() ? 0 : alias.getOutput().front();
      if (result >= operands.size()) failAt(call, ErrorKind::kInput, "an alias names no result");
      operands[result] = alias.getOperand();
    }
    kernel->setAttr(tpu::kAliasesAttr, builder_.getDenseI64ArrayAttr(operands));
  }

  Provenance provenance_;
  mlir::OwningOpRef<ModuleOp> module_;
  mlir::SymbolTable symbols_;
  func::FuncOp main_;
  ImplicitLocOpBuilder builder_;
  llvm::DenseMap<std::pair<mlir::Attribute, Type>, func::FuncOp> kernels_;
  llvm::DenseSet<Operation*> active_;
  int64_t calls_ = 0;
  /// Results of kernels that stand for booleans. They may hold any number that is not zero for
  /// true.
  llvm::DenseSet<Value> masks_;
  ShardingTracker shardings_;
};

struct ImportPass : impl::ImportPassBase<ImportPass> {
  void runOnOperation() override {
    if (mlir::failed(reportingErrors(getOperation(), [&] { importModule(getOperation()); })))
      signalPassFailure();
  }
};

}  // namespace

std::optional<Warning> importModule(ModuleOp module, ArrayRef<Shape> input_shapes,
                                    Provenance provenance) {
  const auto format = module->getAttrOfType<mlir::IntegerAttr>(tpu::kFormatAttr);
  if (format && format.getValue() != tpu::kFormatVersion) {
    badInput("{}: this tpusim reads modules of {} {}, not {}", siteOf(module.getLoc()).file,
             tpu::kFormatAttr.str(), tpu::kFormatVersion, format.getValue().getSExtValue());
  }
  if (!kernelsOf(module).empty()) return std::nullopt;

  auto main = module.lookupSymbol<func::FuncOp>(kMain);
  if (main && llvm::none_of(main.getArgumentTypes(), llvm::IsaPred<MemRefType>)) {
    Importer importer(main.getLoc(), withMasksAsWords(main.getFunctionType()), provenance);
    const std::string file = siteOf(module.getLoc()).file;
    importer.finish(importer.follow(main, importer.arguments()), module);
    if (kernelsOf(module).empty()) badInput("{} holds no Pallas TPU kernel", file);
    return std::nullopt;
  }

  func::FuncOp kernel = prepare(module, provenance);
  const MosaicKernel parts(kernel);
  const mlir::FunctionType signature = inferSignature(parts, input_shapes);
  Importer importer(kernel.getLoc(), signature, provenance);
  importer.adopt(module, kernel, signature, kernel.getName());
  importer.finish(importer.launch(kernel, importer.arguments()), module);
  if (llvm::none_of(parts.windows, [](const WindowSpec& window) { return window.index_map; }))
    return std::nullopt;
  return Warning{
      "inferred-shapes",
      fmt::format(
          "bare Mosaic does not hold the shapes of its arrays, so the launch is taken to be {}",
          textOf(signature)),
      siteOf(kernel.getLoc()).location()};
}

}  // namespace tpusim::compiler
