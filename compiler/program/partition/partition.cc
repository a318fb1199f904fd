// `program-partition`. Shardy's propagation has said how each result is sharded, and this does what
// XLA's SPMD partitioner does next: it picks the factors that the devices share out, and puts
// collectives wherever an operand or a result is sharded otherwise. With x split by rows and w by
// columns, over different axes of the mesh:
//
//     x @ w         no collective; the result is split both ways
//     x.T @ y       the rows are summed over, so an all-reduce or a reduce-scatter follows
//
// The fragments of an MPMD program have not been through Shardy, since their meshes are only known
// here. There a result keeps the sharding of its operands, and a sum stays unreduced for as long as
// only additions use it. So a gradient is reduced once a step, and not once for each microbatch.
#include <map>

#include "compiler/program/expand/expansions.h"
#include "compiler/program/ir/attribute_names.h"
#include "compiler/program/partition/collectives.h"
#include "compiler/program/partition/local_operation.h"
#include "compiler/program/steps.h"

namespace tpusim::program {
namespace {

constexpr llvm::StringLiteral kSdyAttr = "sdy.sharding";
constexpr int64_t kFewestNoticedElements = 1 << 20;

class Partitioner {
 public:
  explicit Partitioner(ModuleOp module)
      : module_(module), main_(mainOf(module)), is_mpmd_(module->hasAttr(kNamedMeshesAttr)) {
    if (is_mpmd_) {
      for (const auto pair :
           module->getAttrOfType<mlir::ArrayAttr>(kNamedMeshesAttr).getAsRange<mlir::ArrayAttr>())
        meshes_.emplace_back(cast<sdy::MeshAttr>(pair[1]),
                             cast<mlir::StringAttr>(pair[0]).getValue());
      return;
    }
    meshes_.emplace_back(nullptr);
    module->walk([&](Operation* op) {
      op->getAttrDictionary().walk([&](sdy::MeshAttr named) {
        if (const Mesh own(named); own.factors().devices() > meshes_[0].factors().devices())
          meshes_[0] = own;
      });
    });
    if (meshes_[0].factors().devices() > 1 && !module->hasAttr(kPropagatedAttr)) {
      failAt(main_, ErrorKind::kInput,
             "the module is sharded, and Shardy has not yet said how each of its operations is.",
             "Save the text that `tpusim.lower(function, *args)` gives.");
    }
  }

  void run() {
    for (mlir::BlockArgument argument : main_.getArguments()) {
      const unsigned number = argument.getArgNumber();
      const auto own = main_.getArgAttrOfType<mlir::IntegerAttr>(number, kMeshAttr);
      mesh_ = own ? own.getInt() : 0;
      const Sharding sharding =
          resolve(main_.getArgAttr(number, kSdyAttr), shapeOf(argument), main_)
              .value_or(Sharding(rankOf(argument)));
      bind(argument, {.shape = Sizes(shapeOf(argument)), .sharding = sharding});
      main_.removeArgAttr(number, kSdyAttr);
      if (mesh().factors().devices() > 1)
        main_.setArgAttr(number, kShardingAttr, attributeOf(sharding, context()));
    }
    visit(main_.front());
    Operation* terminator = &main_.front().back();
    for (mlir::OpOperand& result : terminator->getOpOperands()) {
      const unsigned number = result.getOperandNumber();
      mesh_ = mesh_of_.lookup(result.get());
      const Part part = parts_.at(result.get());
      const Sharding sharding =
          is_mpmd_ ? part.sharding
                   : resolve(main_.getResultAttr(number, kSdyAttr), part.shape, terminator)
                         .value_or(part.sharding);
      obtain(result, sharding);
      main_.removeResultAttr(number, mlir::StringAttr::get(context(), kSdyAttr));
      if (mesh().factors().devices() > 1)
        main_.setResultAttr(number, kShardingAttr, attributeOf(sharding, context()));
    }
    finish();
  }

 private:
  mlir::MLIRContext* context() { return module_.getContext(); }
  const Mesh& mesh() const { return meshes_[mesh_]; }

  void finish() {
    for (Operation* op : llvm::reverse(replaced_)) op->erase();
    for (sdy::MeshOp named : llvm::make_early_inc_range(module_.getOps<sdy::MeshOp>()))
      named.erase();
    mlir::Builder builder(context());
    main_.setType(builder.getFunctionType(main_.front().getArgumentTypes(),
                                          main_.front().back().getOperandTypes()));
    module_->setAttr(
        kMeshesAttr,
        builder.getArrayAttr(llvm::map_to_vector(meshes_, [&](const Mesh& each) -> mlir::Attribute {
          return builder.getDenseI64ArrayAttr(
              {each.factors().shape.data(), each.factors().shape.size()});
        })));
    for (const auto& [number, operations] : replicated_) {
      const plan::Mesh& own = meshes_[number].factors();
      Operation* largest = *llvm::max_element(operations, [](Operation* a, Operation* b) {
        return countOf(a->getResult(0)) < countOf(b->getResult(0));
      });
      compiler::warnAt(largest, "replicated",
                       fmt::format("each of the {} chips of the mesh \"{}\" repeats the operations "
                                   "that are not partitioned, {} in all. "
                                   "The largest is this {}. Shard the inputs to divide the work",
                                   own.devices(), own.name, operations.size(),
                                   largest->getName().getStringRef().str()));
    }
  }

  //===-- Shardings --------------------------------------------------------===//

  /// The axes of the present mesh that an axis of a sharding's own mesh stands for.
  std::optional<Axes> axesOf(sdy::ShardingAttr sharding, sdy::AxisRefAttr axis,
                             Operation* user) const {
    if (is_mpmd_) return mesh().axesOf(axis);
    auto named = dyn_cast<sdy::MeshAttr>(sharding.getMesh());
    if (const auto name = dyn_cast<mlir::SymbolRefAttr>(sharding.getMesh())) {
      auto op = mlir::SymbolTable::lookupNearestSymbolFrom<sdy::MeshOp>(user, name);
      named = op ? op.getMesh() : nullptr;
    }
    const Mesh own(named);
    if (!named || !named.getDeviceIds().empty() || own.factors().shape != mesh().factors().shape)
      unsupported(user, "a program over meshes that order its devices in different ways");
    return own.axesOf(axis);
  }

  /// The part of a sharding that this mesh can carry out. Axes that an enclosing `shard_map` has
  /// made manual are left out.
  std::optional<Sharding> resolve(mlir::Attribute attribute, ArrayRef<int64_t> shape,
                                  Operation* user) {
    const auto named = llvm::dyn_cast_or_null<sdy::ShardingAttr>(attribute);
    if (!named) return std::nullopt;
    Sharding sharding(shape.size());
    Axes taken = manual_;
    for (const auto [number, dimension] :
         llvm::enumerate(named.getDims().take_front(shape.size()))) {
      for (const sdy::AxisRefAttr axis : dimension.getAxes()) {
        const std::optional<Axes> axes = axesOf(named, axis, user);
        if (axes && overlap(*axes, taken)) continue;
        if (!axes ||
            shape[number] % (mesh().partsOf(sharding[number]) * mesh().partsOf(*axes)) != 0) {
          // Shardy also propagates shardings to slices and indices that are too small to split.
          // Dropping those needs no warning.
          const bool is_inferred = !is_mpmd_ && !isa<func::FuncOp, sdy::ShardingConstraintOp>(user);
          if (is_inferred && (shape[number] == 1 || countOf(shape) < kFewestNoticedElements)) break;
          compiler::warnAt(user, "replicated",
                           fmt::format("axis {} of an array is replicated, not split by \"{}\", "
                                       "which does not divide its size of {}",
                                       number, axis.getName().str(), shape[number]));
          break;
        }
        llvm::append_range(sharding[number], *axes);
        llvm::append_range(taken, *axes);
      }
    }
    return sharding;
  }

  static bool overlap(const Axes& a, const Axes& b) {
    return llvm::any_of(a, [&](int axis) { return llvm::is_contained(b, axis); });
  }

  /// The sharding that Shardy gave a result. It leaves replicated results unmarked.
  std::optional<Sharding> markOf(Operation* op, unsigned number) {
    const ArrayRef<int64_t> shape = shapeOf(op->getResult(number));
    const auto all = op->getAttrOfType<sdy::ShardingPerValueAttr>(kSdyAttr);
    if (all && number < all.getShardings().size())
      return resolve(all.getShardings()[number], shape, op);
    return is_mpmd_ ? std::nullopt : std::optional(Sharding(shape.size()));
  }

  //===-- Values -----------------------------------------------------------===//

  /// Records a value's sharding. The value itself is retyped as the device's part.
  void bind(Value value, Part part) {
    value.setType(
        RankedTensorType::get(localShapeOf(mesh(), part.shape, part.sharding), elementOf(value)));
    part.local = value;
    define(value, std::move(part));
  }

  void define(Value value, Part part) {
    parts_[value] = std::move(part);
    mesh_of_[value] = mesh_;
  }

  /// Replaces an operand by the device's part of it in the given sharding, inserting collectives if
  /// need be.
  Value obtain(mlir::OpOperand& use, const Sharding& sharding) {
    Part& part = parts_[use.get()];
    Value& copy = copies_[{use.get().getAsOpaquePointer(), use.getOwner()->getBlock(), sharding}];
    if (!copy) {
      ArrayBuilder b(use.getOwner());
      if (const mlir::TypedAttr value = splatOf(part.local); value && part.unreduced.empty()) {
        copy = b.splat(value, localShapeOf(mesh(), part.shape, sharding));
      } else {
        const Part result = reshard(b, mesh(), part, sharding);
        copy = result.local;
        if (!part.unreduced.empty() && part.local.getParentBlock() == copy.getParentBlock())
          part = result;
      }
    }
    use.set(copy);
    return copy;
  }
  Part obtainAsItIs(mlir::OpOperand& use, bool may_be_unreduced = false) {
    Part part = parts_.at(use.get());
    if (may_be_unreduced) {
      use.set(part.local);
      return part;
    }
    return {obtain(use, part.sharding), part.shape, part.sharding};
  }

  /// Reshards the results of `op` to the shardings that are marked on it.
  void settle(Operation* op, ArrayRef<std::optional<Sharding>> marks, Operation* next) {
    ArrayBuilder b(next);
    b.setLoc(op->getLoc());
    for (const auto [result, mark] : llvm::zip(op->getResults(), marks)) {
      if (mark) parts_[result] = reshard(b, mesh(), parts_.at(result), *mark);
    }
    op->removeAttr(kSdyAttr);
  }

  //===-- Operations -------------------------------------------------------===//

  void visit(Block& block) {
    for (Operation* op : llvm::to_vector(llvm::make_pointer_range(block.without_terminator()))) {
      if (!llvm::all_of(op->getResultTypes(), llvm::IsaPred<RankedTensorType>))
        compiler::unsupportedOperation(op);
      const auto marks = llvm::map_to_vector(llvm::seq(op->getNumResults()),
                                             [&](unsigned number) { return markOf(op, number); });
      Operation* next = op->getNextNode();
      llvm::TypeSwitch<Operation*>(op)
          .Case<sdy::ManualComputationOp, FragmentOp, TransferOp>([&](auto own) { visit(own); })
          .Case<sdy::ShardingConstraintOp, sdy::ReshardOp>([&](auto own) {
            const Sizes shape(shapeOf(own));
            const Sharding sharding = *resolve(own.getSharding(), shape, op);
            define(own, {obtain(own.getInputMutable(), sharding), shape, sharding});
            replaced_.push_back(op);
          })
          .Case([&](sdy::ShardingGroupOp) { op->erase(); })
          .Case<hlo::WhileOp, hlo::CaseOp, hlo::BarrierOp, hlo::ReshapeOp>([&](auto own) {
            visit(own, marks);
            settle(op, marks, next);
          })
          .Default([&](Operation*) {
            if (!passUnreduced(op)) share(op, marks.empty() ? std::nullopt : marks[0]);
            settle(op, marks, next);
          });
    }
  }

  using Marks = ArrayRef<std::optional<Sharding>>;

  void visit(hlo::WhileOp loop, Marks marks) {
    SmallVector<Part, 0> carried;
    for (const auto [use, mark] : llvm::zip(loop->getOpOperands(), marks)) {
      const Part own = parts_.at(use.get());
      carried.push_back(
          {obtain(use, mark.value_or(own.sharding)), own.shape, mark.value_or(own.sharding)});
    }
    for (mlir::Region& region : loop->getRegions()) {
      for (const auto [argument, part] : llvm::zip(region.getArguments(), carried))
        bind(argument, part);
      visit(region.front());
    }
    for (mlir::OpOperand& decision : loop.getCond().front().back().getOpOperands())
      obtainAsItIs(decision);
    for (const auto [use, result, part] :
         llvm::zip(loop.getBody().front().back().getOpOperands(), loop.getResults(), carried)) {
      obtain(use, part.sharding);
      bind(result, part);
    }
  }

  void visit(hlo::CaseOp choice, Marks marks) {
    obtainAsItIs(choice.getIndexMutable());
    SmallVector<std::optional<Sharding>> shardings(marks);
    for (mlir::Region& branch : choice.getBranches()) {
      visit(branch.front());
      for (const auto [use, sharding] :
           llvm::zip(branch.front().back().getOpOperands(), shardings)) {
        if (!sharding) sharding = parts_.at(use.get()).sharding;
        obtain(use, *sharding);
      }
    }
    for (const auto [result, sharding] : llvm::zip(choice.getResults(), shardings))
      bind(result, {.shape = Sizes(shapeOf(result)),
                    .sharding = sharding.value_or(Sharding(rankOf(result)))});
  }

  void visit(hlo::BarrierOp barrier, Marks /*marks*/) {
    for (const auto [use, result] : llvm::zip(barrier->getOpOperands(), barrier.getResults()))
      bind(result, obtainAsItIs(use));
  }

  void visit(hlo::ReshapeOp reshape, Marks /*marks*/) {
    const Part input = parts_.at(reshape.getInput());
    Sharding kept = input.sharding;
    const Sharding sharding = throughReshape(mesh(), input.shape, kept, shapeOf(reshape));
    obtain(reshape.getInputMutable(), kept);
    bind(reshape, {.shape = Sizes(shapeOf(reshape)), .sharding = sharding});
  }

  /// Inside, an array is whole along the manual axes, and still sharded along the others.
  void visit(sdy::ManualComputationOp map) {
    Block& body = map.getBody().front();
    const ArrayRef<sdy::ShardingAttr> in = map.getInShardings().getShardings();
    const ArrayRef<sdy::ShardingAttr> out = map.getOutShardings().getShardings();
    if (in.size() != map.getNumOperands() || in.size() != body.getNumArguments() ||
        out.size() != map.getNumResults() || out.size() != body.back().getNumOperands())
      failAt(map, ErrorKind::kInput, "it needs a sharding for each operand and each result");
    if (llvm::any_of(llvm::concat<const sdy::ShardingAttr>(in, out),
                     [](sdy::ShardingAttr each) { return !each.getUnreduced().empty(); }))
      unsupported(map, "unreduced arrays at the edge of a `shard_map`");
    const Axes outer = manual_;
    Axes inner = manual_;
    for (const sdy::AxisRefAttr axis :
         in.empty() && out.empty() ? ArrayRef<sdy::AxisRefAttr>() : map.getManualAxes().getAxes())
      llvm::append_range(inner, axesOf(in.empty() ? out[0] : in[0], axis, map).value_or(Axes()));
    const auto withoutManual = [&](Sharding sharding) {
      for (Axes& axes : sharding)
        llvm::erase_if(axes, [&](int axis) { return llvm::is_contained(inner, axis); });
      return sharding;
    };
    const auto requireFit = [&](Value local, ArrayRef<int64_t> shape, const Sharding& sharding) {
      if (shapeOf(local) != ArrayRef(localShapeOf(mesh(), shape, sharding)))
        failAt(map, ErrorKind::kInput, "its shardings do not fit its types");
    };
    for (const auto [use, argument, named] :
         llvm::zip(map->getOpOperands(), body.getArguments(), in)) {
      const Sharding sharding = *resolve(named, parts_.at(use.get()).shape, map);
      define(argument, {obtain(use, sharding), Sizes(shapeOf(argument)), withoutManual(sharding)});
      requireFit(use.get(), shapeOf(argument), withoutManual(sharding));
    }
    manual_ = inner;
    visit(body);
    manual_ = outer;
    for (const auto [use, result, named] :
         llvm::zip(body.back().getOpOperands(), map.getResults(), out)) {
      const Sharding sharding = *resolve(named, shapeOf(result), map);
      define(result, {obtain(use, withoutManual(sharding)), Sizes(shapeOf(result)), sharding});
      requireFit(use.get(), shapeOf(result), sharding);
    }
    map->getBlock()->getOperations().splice(map->getIterator(), body.getOperations(), body.begin(),
                                            std::prev(body.end()));
    replaced_.insert(replaced_.begin(),
                     map);  // Operations that are erased before it use its arguments.
  }

  void visit(FragmentOp fragment) {
    mesh_ = fragment.getMesh();
    Block& body = fragment.getBody().front();
    for (const auto [use, argument] : llvm::zip(fragment->getOpOperands(), body.getArguments()))
      bind(argument, obtainAsItIs(use, /*may_be_unreduced=*/true));
    visit(body);
    for (const auto [use, result] : llvm::zip(body.back().getOpOperands(), fragment.getResults())) {
      const bool goes_on = result.hasOneUse() && isa<FragmentOp>(*result.user_begin());
      bind(result, obtainAsItIs(use, goes_on));
    }
  }

  /// Unless it is marked otherwise, the array is split by the axes of the same names.
  void visit(TransferOp transfer) {
    const Mesh& source = meshes_[mesh_of_.lookup(transfer.getInput())];
    const Part input = obtainAsItIs(transfer.getInputMutable());
    mlir::Attribute named = transfer->removeAttr(kSdyAttr);
    if (!named) {
      const auto dimensions = llvm::map_to_vector(input.sharding, [&](const Axes& axes) {
        return sdy::DimShardingAttr::get(context(), source.namesOf(axes), false, "");
      });
      named = sdy::ShardingAttr::get(context(), sdy::MeshAttr::get(context(), {}, {}), dimensions,
                                     {}, {});
    }
    mesh_ = transfer.getMesh();
    const Sharding sharding = *resolve(named, input.shape, transfer);
    transfer->setAttr(kSourceShardingAttr, attributeOf(input.sharding, context()));
    transfer->setAttr(kShardingAttr, attributeOf(sharding, context()));
    bind(transfer, {.shape = input.shape, .sharding = sharding});
  }

  /// If `op` only adds to or transposes a partial sum that nothing else needs, lets the result stay
  /// partial, and returns true.
  bool passUnreduced(Operation* op) {
    if (!is_mpmd_ || (nameOf(op) != "add" && !isa<hlo::TransposeOp>(op))) return false;
    const auto isUnreduced = [&](Value operand) { return !parts_.at(operand).unreduced.empty(); };
    const auto found = llvm::find_if(op->getOperands(), isUnreduced);
    if (found == op->operand_end()) return false;
    Part sum = parts_.at(*found);
    const auto suits = [&](Value operand) {
      const Part& own = parts_.at(operand);
      return !isUnreduced(operand) ||
             (operand.hasOneUse() && own.combiner == "add" && own.unreduced == sum.unreduced &&
              own.sharding == sum.sharding);
    };
    if (!llvm::all_of(op->getOperands(), suits)) return false;
    ArrayBuilder b(op);
    for (mlir::OpOperand& use : op->getOpOperands())
      use.set(isUnreduced(use.get())
                  ? parts_.at(use.get()).local
                  : onFirstDevice(b, mesh(), obtain(use, sum.sharding), sum.unreduced));
    sum.shape = Sizes(shapeOf(op->getResult(0)));
    if (auto transpose = dyn_cast<hlo::TransposeOp>(op))
      sum.sharding = project(sum.sharding, transpose.getPermutation());
    bind(op->getResult(0), sum);
    return true;
  }

  /// Chooses the mesh axes that split each factor. First come the summed factors on which all
  /// operands agree. Next come the result's factors, as the result is marked or else as the
  /// operands are sharded, the larger operand first. The remaining summed factors come last.
  Split chooseSplit(Operation* op, const Factors& factors,
                    const std::optional<Sharding>& mark) const {
    Split split(factors.count);
    Axes taken;
    const auto offer = [&](int64_t factor, const Axes& axes) {
      if (factor == Factors::kWhole || !split[factor].empty() || overlap(axes, taken)) return;
      split[factor] = axes;
      llvm::append_range(taken, axes);
    };
    SmallVector<std::pair<int64_t, Axes>> held;
    Sizes order = sequence(0, op->getNumOperands());
    const auto partOf = [&](int64_t operand) -> const Part& {
      return parts_.at(op->getOperand(operand));
    };
    llvm::stable_sort(order, [&](int64_t a, int64_t b) {
      return countOf(partOf(a).shape) > countOf(partOf(b).shape);
    });
    for (const int64_t operand : order) {
      for (const auto [factor, axes] :
           llvm::zip(factors.operands[operand], partOf(operand).sharding))
        held.emplace_back(factor, axes);
    }
    const auto isSummed = [&](int64_t factor) { return factor >= std::ssize(factors.result); };
    for (const auto& [factor, axes] : held) {
      const auto agrees = [&](const auto& other) {
        return other.first != factor || other.second == axes;
      };
      if (isSummed(factor) && llvm::all_of(held, agrees)) offer(factor, axes);
    }
    for (const auto [factor, axes] : llvm::zip(factors.result, mark.value_or(Sharding())))
      offer(factor, axes);
    for (const bool takes_summed : {false, true}) {
      for (const auto& [factor, axes] : held) {
        if (isSummed(factor) == takes_summed) offer(factor, axes);
      }
    }
    return split;
  }

  void share(Operation* op, const std::optional<Sharding>& mark) {
    const auto shapes = llvm::map_to_vector(
        op->getOperands(), [&](Value operand) { return parts_.at(operand).shape; });
    const auto wholes =
        llvm::map_to_vector(op->getResults(), [](Value result) { return Sizes(shapeOf(result)); });
    const Factors factors = factorsOf(op, shapes);
    const Split split = chooseSplit(op, factors, mark);
    for (const auto [use, own] : llvm::zip(op->getOpOperands(), factors.operands))
      obtain(use, project(split, own));
    ArrayBuilder b(op);
    Values locals = expandCollective(b, op, mesh().factors().devices());
    if (locals.empty()) {
      locals = makeLocal(op, mesh(), factors, split);
    } else {
      replaced_.push_back(op);
    }
    const bool is_split = !llvm::all_of(split, std::mem_fn(&Axes::empty));
    for (const auto [result, local, whole] : llvm::zip(op->getResults(), locals, wholes))
      define(result,
             {local, whole, is_split ? project(split, factors.result) : Sharding(whole.size()),
              summedAxesOf(split, factors), factors.combiner});
    const bool computes = isPallasCall(op) || isElementwise(op) ||
                          isa<hlo::DotGeneralOp, hlo::ReduceOp, hlo::ConvolutionOp>(op);
    if (is_mpmd_ && computes && !is_split && manual_.empty() && mesh().factors().devices() > 1 &&
        !wholes.empty() && countOf(wholes[0]) > 1)
      replicated_[mesh_].push_back(op);
  }

  ModuleOp module_;
  func::FuncOp main_;
  bool is_mpmd_;
  std::vector<Mesh> meshes_;
  size_t mesh_ = 0;
  /// The axes that the enclosing `shard_map`s have taken.
  Axes manual_;
  DenseMap<Value, Part> parts_;
  DenseMap<Value, size_t> mesh_of_;
  /// Resharded copies of a value, which are reused for the rest of one block.
  std::map<std::tuple<void*, Block*, Sharding>, Value> copies_;
  std::vector<Operation*> replaced_;
  std::map<size_t, std::vector<Operation*>> replicated_;
};

}  // namespace

void partition(ModuleOp module) {
  func::FuncOp main = mainOf(module);
  if (!llvm::all_of(main.getArgumentTypes(), llvm::IsaPred<RankedTensorType>))
    unsupported(main, "a program with ordered effects");
  main.walk([](sdy::ConstantOp constant) {
    ArrayBuilder b(constant);
    auto plain = hlo::ConstantOp::create(b, constant.getType(), constant.getValue());
    plain->setDiscardableAttrs(constant->getDiscardableAttrDictionary());
    replace(constant, plain.getResult());
  });
  // The bounds of a random array's counters are known only while it is whole.
  narrowLongIntegers(main);
  Partitioner(module).run();
}

}  // namespace tpusim::program
