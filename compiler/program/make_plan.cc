#include "compiler/program/make_plan.h"

#include <mlir/Transforms/RegionUtils.h>

#include "compiler/common/passes.h"
#include "compiler/common/types.h"
#include "compiler/program/fuse/buffers.h"
#include "compiler/program/ir/attribute_names.h"
#include "compiler/program/partition/mesh.h"

namespace tpusim::program {
namespace {

/// The bytes of an array in HBM, with the padding of its tiles. XLA tiles an array along whichever
/// two axes need the least padding.
int64_t paddedBytesOf(Value array, const isa::Generation& chip) {
  const Sizes shape =
      llvm::filter_to_vector(shapeOf(array), [](int64_t size) { return size != 1; });
  const int64_t count = countOf(array);
  if (count == 0) return 0;
  const int64_t bits = storedBitsOf(elementOf(array));
  int64_t least = roundUp(count, kLanes * 32 / bits);
  if (shape.size() > 1) least = INT64_MAX;
  for (const auto [last, columns] : llvm::enumerate(shape)) {
    for (const auto [other, rows] : llvm::enumerate(shape)) {
      const auto tile = std::clamp(static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(rows))),
                                   32 / bits, std::max<int64_t>(chip.sublanes, 32 / bits));
      if (other != last)
        least = std::min(least,
                         count / rows / columns * roundUp(rows, tile) * roundUp(columns, kLanes));
    }
  }
  return least * bits / 8;
}

/// The bytes of a constant, in the form of a host array.
std::string bytesIn(mlir::DenseElementsAttr values, isa::Format format) {
  std::string bytes;
  const auto append = [&](const llvm::APInt& bits) {
    const uint32_t code = bits.getZExtValue();
    bytes.append(reinterpret_cast<const char*>(&code), isa::hostBytesOf(format));
  };
  if (isa::isFloat(format)) {
    for (const llvm::APFloat& value : values.getValues<llvm::APFloat>())
      append(value.bitcastToAPInt());
  } else {
    llvm::for_each(values.getValues<llvm::APInt>(), append);
  }
  return bytes;
}

int64_t numberOn(Operation* op, StringRef name, int64_t otherwise = 0) {
  const auto number = op->getAttrOfType<mlir::IntegerAttr>(name);
  return number ? number.getInt() : otherwise;
}

std::vector<int> listIn(mlir::Attribute attribute) {
  const auto list = llvm::dyn_cast_or_null<mlir::DenseI64ArrayAttr>(attribute);
  return list ? std::vector<int>(list.asArrayRef().begin(), list.asArrayRef().end())
              : std::vector<int>();
}

class Planner {
 public:
  Planner(ModuleOp module, const compiler::CompileOptions& options, KernelCompiler compile_kernel)
      : symbols_(module),
        main_(mainOf(module)),
        options_(options),
        compile_kernel_(compile_kernel),
        plan_{.chip = compiler::bindDevice(module, options.device),
              .meshes = meshesOf(module),
              .warnings = compiler::warningsOf(main_),
              .is_program = true} {
    options_.device = compiler::deviceFor(module, options.device);
    options_.after_pass = nullptr;
    options_.checks_hbm = false;
    kernels_to_compile_ = llvm::range_size(module.getOps<ModuleOp>());
  }

  plan::Plan run() && {
    for (const mlir::BlockArgument argument : main_.getArguments()) {
      const auto mesh =
          main_.getArgAttrOfType<mlir::IntegerAttr>(argument.getArgNumber(), kMeshAttr);
      enterMesh(mesh ? mesh.getValue().getZExtValue() : 0, main_);
      plan_.main.parameters.push_back(newArray(argument));
      if (startsOnHost(argument)) plan_.arrays.back().hbm_bytes = 0;
      plan_.inputs.push_back(
          portOf(argument, main_.getArgAttr(argument.getArgNumber(), kShardingAttr)));
      plan_.inputs.back().is_donated = isDonated(argument);
    }
    addSteps(main_.front(), plan_.main);
    for (const auto [number, result] : llvm::enumerate(main_.front().back().getOperands())) {
      plan_.main.results.push_back(arrays_.at(result));
      plan_.outputs.push_back(portOf(result, main_.getResultAttr(number, kShardingAttr)));
    }
    return std::move(plan_);
  }

 private:
  void enterMesh(uint64_t mesh, Operation* user) {
    if (mesh >= plan_.meshes.size()) failAt(user, ErrorKind::kInput, "the module has no such mesh");
    mesh_ = static_cast<int>(mesh);
  }

  plan::Port portOf(Value local, mlir::Attribute attribute) const {
    const plan::Mesh& mesh = plan_.meshOf(arrays_.at(local));
    plan::Port port{compiler::shapeOf(local.getType()), shardingIn(attribute, rankOf(local), mesh)};
    for (const auto [size, axes] : llvm::zip(port.shape, port.sharding))
      size *= plan::partsOf(mesh, axes);
    return port;
  }

  plan::ArrayId newArray(Value value) {
    const isa::Format format = elementOf(value).isInteger(1)
                                   ? isa::Format::kS8
                                   : compiler::formatOf(value.getType(), main_);
    return arrays_[value] = plan_.add({.type = {format, compiler::shapeOf(value.getType())},
                                       .mesh = mesh_,
                                       .site = compiler::siteOf(value.getLoc()),
                                       .hbm_bytes = paddedBytesOf(value, plan_.chip)});
  }

  void addLiteral(Value value, mlir::DenseElementsAttr elements) {
    plan::Array& array = plan_.arrays[newArray(value)];
    array.literal = elements ? bytesIn(elements, array.type.format) : "";
    array.is_per_device = value.getDefiningOp<PerDeviceOp>();
    if (array.is_per_device && elements.size() != countOf(value) * plan_.meshes[mesh_].devices())
      failAt(value.getDefiningOp(), ErrorKind::kInput, "it needs a slice for each device");
  }

  plan::Step stepOf(Operation* op, ValueRange operands) {
    plan::Step step{.mesh = mesh_,
                    .fragment = fragment_,
                    .name = nameOf(op).str(),
                    .site = compiler::siteOf(op->getLoc()),
                    .scope = compiler::scopeOf(op->getLoc())};
    for (const Value operand : operands) step.operands.push_back(arrays_.at(operand));
    for (const Value result : op->getResults()) step.results.push_back(newArray(result));
    return step;
  }

  void addSteps(Block& block, plan::Block& target) {
    for (Operation& op : block.without_terminator()) {
      llvm::TypeSwitch<Operation*>(&op)
          .Case([&](hlo::ReshapeOp reshape) {
            const plan::ArrayId same = arrays_.at(reshape.getInput());
            arrays_[reshape] = same;
          })
          .Case([&](hlo::ConstantOp constant) {
            addLiteral(constant, cast<mlir::DenseElementsAttr>(constant.getValue()));
          })
          .Case([&](PerDeviceOp constant) { addLiteral(constant, constant.getValues()); })
          .Case([&](FragmentOp fragment) { addFragment(fragment, target); })
          .Case<LaunchOp, hlo::CustomCallOp, hlo::WhileOp, hlo::CaseOp, TransferOp>(
              [&](auto own) { target.steps.push_back(stepFor(own)); })
          .Default([&](Operation* other) {
            if (other->getNumResults() != 1 || countOf(other->getResult(0)) > 0)
              compiler::unsupportedOperation(other);
            addLiteral(other->getResult(0), nullptr);
          });
    }
  }

  void addFragment(FragmentOp fragment, plan::Block& target) {
    enterMesh(fragment.getMesh(), fragment);
    fragment_ = static_cast<int>(plan_.fragments.size());
    plan_.fragments.push_back({fragment.getName().str(), mesh_,
                               static_cast<int>(fragment.getMicrobatch()),
                               fragment.getIsBackward()});
    const auto alias = [&](ValueRange copies, ValueRange originals) {
      for (const auto [copy, original] : llvm::zip(copies, originals)) {
        const plan::ArrayId same = arrays_.at(original);
        arrays_[copy] = same;
      }
    };
    Block& body = fragment.getBody().front();
    alias(body.getArguments(), fragment.getInputs());
    addSteps(body, target);
    alias(fragment.getResults(), body.back().getOperands());
    fragment_ = plan::kNoFragment;
  }

  //===-- Loops and branches -----------------------------------------------===//

  /// The values that the regions of `op` read from outside. They become extra operands of the step.
  static Values capturesOf(Operation* op) {
    llvm::SetVector<Value> captured;
    mlir::getUsedValuesDefinedAbove(op->getRegions(), captured);
    return llvm::to_vector(captured);
  }

  plan::Block blockOf(mlir::Region& region, ValueRange captures) {
    const auto outer =
        llvm::map_to_vector(captures, [&](Value value) { return arrays_.at(value); });
    plan::Block block;
    for (const Value value : llvm::concat<Value>(ValueRange(region.getArguments()), captures))
      block.parameters.push_back(newArray(value));
    addSteps(region.front(), block);
    for (const Value result : region.front().back().getOperands())
      block.results.push_back(arrays_.at(result));
    for (const auto [value, array] : llvm::zip(captures, outer)) arrays_[value] = array;
    return block;
  }

  plan::Step stepFor(hlo::WhileOp op) {
    const Values captures = capturesOf(op);
    plan::Loop loop{blockOf(op.getCond(), captures), blockOf(op.getBody(), captures)};
    if (op->hasAttr(kTripsAttr)) loop.trips = numberOn(op, kTripsAttr);
    if (loop.condition.results.size() != (loop.trips ? 0 : 1) ||
        op.getBody().front().back().getOperandTypes() != op.getResultTypes())
      failAt(op, ErrorKind::kInput,
             "a loop must return one condition, and the types that it carries");
    plan::Step step = stepOf(op, llvm::to_vector(llvm::concat<Value>(ValueRange(op.getOperands()),
                                                                     ValueRange(captures))));
    for (const plan::ArrayId captured : ArrayRef(loop.body.parameters).take_back(captures.size())) {
      loop.body.results.push_back(captured);
      step.results.push_back(plan_.add(plan_.arrays[captured]));
    }
    step.work = std::move(loop);
    return step;
  }

  plan::Step stepFor(hlo::CaseOp op) {
    Values operands = capturesOf(op);
    plan::Branch branch;
    for (mlir::Region& region : op.getBranches()) {
      if (region.front().back().getOperandTypes() != op.getResultTypes())
        failAt(op, ErrorKind::kInput, "each branch must return the types of the results");
      branch.cases.push_back(blockOf(region, operands));
    }
    operands.insert(operands.begin(), op.getIndex());
    plan::Step step = stepOf(op, operands);
    step.work = std::move(branch);
    return step;
  }

  plan::Step stepFor(TransferOp op) {
    const plan::Port whole = portOf(op.getInput(), op->getAttr(kSourceShardingAttr));
    enterMesh(op.getMesh(), op);
    const Sharding wanted = shardingIn(op->getAttr(kShardingAttr), rankOf(op), plan_.meshes[mesh_]);
    plan::Step step = stepOf(op, op.getInput());
    step.work = plan::Exchange{
        plan::movesBetween({plan_.meshOf(step.operands[0]), whole.sharding, whole.shape},
                           {plan_.meshes[mesh_], wanted, whole.shape}),
        compiler::shapeOf(op.getInput().getType())};
    return step;
  }

  //===-- Kernels ----------------------------------------------------------===//

  size_t addKernel(plan::Plan single) {
    if (single.baselines.contains(0))
      plan_.baselines[plan_.kernels.size()] = std::move(single.baselines[0]);
    plan_.kernels.push_back(std::move(single.kernels.at(0)));
    return plan_.kernels.size() - 1;
  }

  /// Compiles a generated kernel. On a real TPU, XLA would write it, so warnings about Mosaic's
  /// restrictions are dropped.
  size_t compileGenerated(LaunchOp launch, mlir::FlatSymbolRefAttr name) {
    auto source = symbols_.lookup<ModuleOp>(name.getAttr());
    if (!source) failAt(launch, ErrorKind::kInput, "it must name modules of kernels");
    if (options_.progress)
      options_.progress("compiling kernels", kernels_compiled_++, kernels_to_compile_);
    const mlir::OwningOpRef<ModuleOp> copy = source.clone();
    try {
      plan::Plan single =
          compile_kernel_(*copy, {.device = options_.device,
                                  .compat = "all",
                                  .provenance = compiler::Provenance::kThisProcess});
      std::erase_if(single.kernels.at(0).warnings,
                    [](const Warning& warning) { return warning.code == kMayRefuse; });
      return addKernel(std::move(single));
    } catch (const Error& error) {
      unsupported(launch, fmt::format("this operation, whose kernel does not compile ({}),",
                                      error.fields().message));
    }
  }

  /// A kernel may see an array in another shape, but not in another size.
  void requireFit(const plan::Step& step, size_t kernel, Operation* op) const {
    const auto fits = [&](plan::ArrayId array, const isa::Buffer* buffer) {
      const isa::ArrayType& own = plan_.arrays[array].type;
      return product(own.shape) == product(buffer->type.shape) &&
             isa::bitsOf(own.format) == isa::bitsOf(buffer->type.format);
    };
    if (!llvm::equal(step.operands, plan_.kernels[kernel].inputs(), fits) ||
        !llvm::equal(step.results, plan_.kernels[kernel].outputs(), fits))
      failAt(op, ErrorKind::kInput, "the arrays do not fit the kernel");
  }

  plan::Step stepFor(LaunchOp op) {
    plan::Step step = stepOf(op, op.getInputs());
    std::vector<size_t>& candidates = kernels_[{op.getKernels(), nullptr}];
    if (candidates.empty()) {
      for (const auto name : op.getKernels().getAsRange<mlir::FlatSymbolRefAttr>())
        candidates.push_back(compileGenerated(op, name));
    }
    if (candidates.empty()) failAt(op, ErrorKind::kInput, "it must name a kernel");
    for (const size_t kernel : candidates) requireFit(step, kernel, op);
    plan::Launch launch{.kernel = candidates[0],
                        .alternatives = {candidates.begin() + 1, candidates.end()},
                        .kind = plan::WorkKind::kOther,
                        .flops = numberOn(op, kFlopsAttr),
                        .links = numberOn(op, kLinksAttr),
                        .overwrites = listIn(op->getAttr(kOverwritesAttr))};
    llvm::append_range(launch.cell, listIn(op->getAttr(kCellAttr)));
    if (const auto kind = op->getAttrOfType<mlir::StringAttr>(kKindAttr)) {
      for (const plan::WorkKind each : all<plan::WorkKind>()) {
        if (each != plan::WorkKind::kKernel && kind == StringRef(plan::nameOf(each)))
          launch.kind = each;
      }
    }
    if (const auto reuses = op->getAttrOfType<mlir::ArrayAttr>(kReusesAttr))
      llvm::transform(reuses, std::back_inserter(launch.reuses), listIn);
    if (const auto name = op->getAttrOfType<mlir::StringAttr>(kNameAttr)) step.name = name.str();
    std::vector<int> outside_hbm = listIn(op->getAttr(kInVmemAttr));
    llvm::append_range(outside_hbm, listIn(op->getAttr(kOnHostAttr)));
    for (const auto [number, result] : llvm::enumerate(step.results)) {
      const bool is_scratch =
          std::ssize(step.results) - static_cast<int64_t>(number) <= numberOn(op, kScratchAttr);
      if (is_scratch || llvm::is_contained(outside_hbm, number)) plan_.arrays[result].hbm_bytes = 0;
    }
    step.work = std::move(launch);
    return step;
  }

  plan::Step stepFor(hlo::CustomCallOp call) {
    mlir::OpBuilder builder(call.getContext());
    const mlir::FunctionType type =
        builder.getFunctionType(call.getOperandTypes(), call.getResultTypes());
    std::vector<size_t>& kernels = kernels_[{call->getAttrDictionary(), type}];
    if (kernels.empty()) {
      const mlir::OwningOpRef<ModuleOp> alone = ModuleOp::create(call.getLoc());
      builder.setInsertionPointToEnd(alone.get().getBody());
      auto main = func::FuncOp::create(builder, call.getLoc(), "main", type);
      builder.setInsertionPointToEnd(main.addEntryBlock());
      Operation* copy = builder.clone(*call);
      copy->setOperands(main.getArguments());
      func::ReturnOp::create(builder, call.getLoc(), copy->getResults());
      kernels.push_back(addKernel(compile_kernel_(*alone, options_)));
    }
    plan::Step step = stepOf(call, call.getOperands());
    requireFit(step, kernels[0], call);
    const Sizes overwrites = overwritesOf(call);
    step.name = plan_.kernels[kernels[0]].name;
    step.work =
        plan::Launch{.kernel = kernels[0], .overwrites = {overwrites.begin(), overwrites.end()}};
    return step;
  }

  mlir::SymbolTable symbols_;
  func::FuncOp main_;
  compiler::CompileOptions options_;
  KernelCompiler compile_kernel_;
  plan::Plan plan_;
  int mesh_ = 0;
  int fragment_ = plan::kNoFragment;
  DenseMap<Value, plan::ArrayId> arrays_;
  /// The kernels compiled so far, by the names of a launch's modules or by the attributes and the
  /// type of a Pallas call.
  DenseMap<std::pair<mlir::Attribute, Type>, std::vector<size_t>> kernels_;
  size_t kernels_compiled_ = 0;
  size_t kernels_to_compile_ = 0;
};

}  // namespace

plan::Plan makePlan(ModuleOp module, const compiler::CompileOptions& options,
                    KernelCompiler compile_kernel) {
  return Planner(module, options, compile_kernel).run();
}

}  // namespace tpusim::program
