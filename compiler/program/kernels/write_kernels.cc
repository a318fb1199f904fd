// The pass `program-tile`. It replaces each operation by a launch, and writes the launch's kernel
// unless an equal operation already has one.
#include <llvm/ADT/StringExtras.h>

#include <map>

#include "compiler/plan/plan.h"
#include "compiler/program/fuse/buffers.h"
#include "compiler/program/ir/array_builder.h"
#include "compiler/program/ir/attribute_names.h"
#include "compiler/program/kernels/collective_schedule.h"
#include "compiler/program/kernels/kernels.h"
#include "compiler/program/partition/mesh.h"
#include "compiler/program/steps.h"

namespace tpusim::program {
namespace {

constexpr size_t kMostNamedOperations = 3;

/// The directions in which an operation uses the link to the host, as in `plan::Launch::links`.
int64_t hostLinksOf(Operation* op) {
  const auto listed = op->getAttrOfType<mlir::DenseI64ArrayAttr>(kOnHostAttr);
  if (!listed || op->getNumOperands() == 0) return 0;
  const bool writes = llvm::is_contained(listed.asArrayRef(), op->getNumOperands());
  return writes ? plan::kLinkToHost : plan::kLinkFromHost;
}

/// Such as "dot_add_maximum", or "transpose".
std::string nameOfFusion(FusionOp fusion) {
  if (const int64_t links = hostLinksOf(fusion))
    return links == plan::kLinkToHost ? "copy_to_host" : "copy_from_host";
  llvm::SetVector<StringRef> names;
  StringRef movement = "copy";
  for (Operation& op : fusion.getBody().front().without_terminator()) {
    const auto kind = op.getAttrOfType<mlir::StringAttr>(kKindAttr);
    if (kind) names.insert(kind == "matmul" ? "dot" : kind.getValue());
  }
  for (Operation& op : fusion.getBody().front()) {
    if (isa<hlo::ReduceOp>(op) && !op.hasAttr(kKindAttr)) names.insert("reduce");
  }
  for (Operation& op : llvm::reverse(fusion.getBody().front().without_terminator())) {
    if (isElementwise(&op) && !op.hasAttr(kKindAttr) && names.size() < kMostNamedOperations)
      names.insert(nameOf(&op));
    if (movement == "copy" && !isa<hlo::ReshapeOp>(op))
      movement = isa<hlo::ConstantOp, hlo::BroadcastInDimOp>(op) ? "broadcast" : nameOf(&op);
  }
  return names.empty() ? movement.str() : llvm::join(names, "_");
}

/// A key that is equal for operations that differ only in their operands and their locations.
std::vector<const void*> keyOf(Operation* root) {
  std::vector<const void*> key;
  DenseMap<Value, size_t> numbers;
  root->walk<mlir::WalkOrder::PreOrder>([&](Operation* op) {
    key.insert(key.end(),
               {op->getName().getAsOpaquePointer(), op->getAttrDictionary().getAsOpaquePointer()});
    for (const Value operand : op->getOperands())
      key.insert(key.end(), {operand.getType().getAsOpaquePointer(),
                             std::bit_cast<const void*>(op == root ? 0 : numbers.lookup(operand))});
    for (const Value result : op->getResults()) {
      key.push_back(result.getType().getAsOpaquePointer());
      numbers.try_emplace(result, numbers.size() + 1);
    }
    for (mlir::Region& region : op->getRegions()) {
      for (const Value argument : region.getArguments())
        numbers.try_emplace(argument, numbers.size() + 1);
    }
  });
  return key;
}

class KernelWriter {
 public:
  KernelWriter(ModuleOp module, const isa::Generation& chip)
      : module_(module), chip_(chip), symbols_(module) {}

  void run() {
    for (Block* block : programBlocksOf(module_)) {
      for (Operation& op : llvm::make_early_inc_range(*block)) {
        if (auto collective = dyn_cast<CollectiveOp>(op)) {
          launch(collective);
        } else if (isa<FusionOp, GatherRowsOp, ScatterRowsOp, SortRowsOp>(op)) {
          launch(&op);
        }
      }
    }
  }

 private:
  struct Written {
    mlir::ArrayAttr names;
    Sizes operands;
    SmallVector<Sizes> reuses;
  };

  Written adopt(KernelSet set) {
    SmallVector<mlir::Attribute> names;
    for (mlir::OwningOpRef<ModuleOp>& kernel : set.candidates) {
      kernel->setName(fmt::format("kernel{}", count_++));
      names.push_back(mlir::FlatSymbolRefAttr::get(symbols_.insert(kernel.release())));
    }
    return {mlir::ArrayAttr::get(module_.getContext(), names), std::move(set.operands),
            std::move(set.reuses)};
  }

  KernelSet kernelsOf(Operation* op, StringRef name) {
    return llvm::TypeSwitch<Operation*, KernelSet>(op)
        .Case([&](FusionOp fusion) { return fusionKernels(fusion, name, chip_); })
        .Case([&](GatherRowsOp gather) { return gatherKernel(gather, chip_); })
        .Case([&](ScatterRowsOp scatter) { return scatterKernel(scatter, chip_); })
        .Case([&](SortRowsOp sort) { return sortKernel(sort, chip_); });
  }

  void launch(Operation* op) {
    auto fusion = dyn_cast<FusionOp>(op);
    const std::string name = fusion ? nameOfFusion(fusion) : nameOf(op).split('_').first.str();
    Written& written = written_[keyOf(op)];
    if (!written.names) written = adopt(kernelsOf(op, name));
    // An operand that is updated in place is the launch's last.
    const auto inLaunch = [&](int64_t operand) -> int64_t {
      return operand < 0 ? -1
                         : llvm::find(llvm::reverse(written.operands), operand).base() -
                               written.operands.begin() - 1;
    };
    ArrayBuilder b(op);
    auto launch = LaunchOp::create(b, op->getResultTypes(), written.names,
                                   llvm::map_to_vector(written.operands, [&](int64_t operand) {
                                     return op->getOperand(operand);
                                   }));
    launch->setDiscardableAttrs(op->getDiscardableAttrDictionary());
    launch->setAttr(kNameAttr, b.getStringAttr(name));
    launch->setAttr(kOverwritesAttr,
                    b.getDenseI64ArrayAttr(llvm::map_to_vector(overwritesOf(op), inLaunch)));
    launch->setAttr(kReusesAttr,
                    b.getArrayAttr(llvm::map_to_vector(
                        written.reuses, [&](const Sizes& operands) -> mlir::Attribute {
                          return b.getDenseI64ArrayAttr(llvm::map_to_vector(operands, inLaunch));
                        })));
    if (const int64_t links = hostLinksOf(op))
      launch->setAttr(kLinksAttr, b.getI64IntegerAttr(links));
    for (const StringRef place : {kInVmemAttr, kOnHostAttr}) {
      const auto listed = op->getAttrOfType<mlir::DenseI64ArrayAttr>(place);
      if (!listed) continue;
      Sizes results;
      for (const int64_t number : listed.asArrayRef()) {
        if (number >= op->getNumOperands()) results.push_back(number - op->getNumOperands());
      }
      launch->setAttr(place, b.getDenseI64ArrayAttr(results));
    }
    replace(op, launch.getResults());
  }

  SmallVector<int32_t> chipsOf(Operation* op) {
    auto fragment = op->getParentOfType<FragmentOp>();
    const size_t mesh = fragment ? fragment.getMesh() : 0;
    const int devices = meshesOf(module_).at(mesh).devices();
    const auto all = module_->getAttrOfType<mlir::ArrayAttr>(kChipsAttr);
    const auto own =
        all && mesh < all.size() ? dyn_cast<mlir::DenseI32ArrayAttr>(all[mesh]) : nullptr;
    return own && own.size() == devices ? SmallVector<int32_t>(own.asArrayRef())
                                        : llvm::to_vector(llvm::seq<int32_t>(devices));
  }

  void launch(CollectiveOp collective) {
    const SmallVector<int32_t> chips = chipsOf(collective);
    const auto named = module_->getAttrOfType<mlir::StringAttr>(kTopologyAttr);
    const isa::Topology topology =
        named ? isa::Topology::parse(named.getValue(), chip_)
              : isa::Topology::fitting(*llvm::max_element(chips) + 1, chip_);
    const CollectiveSchedule schedule = scheduleOf(collective, topology, chips);
    std::vector<const void*> key = keyOf(collective);
    key.push_back(schedule.table.getAsOpaquePointer());
    Written& written = written_[key];
    if (!written.names)
      written = adopt(onlyKernel(collectiveKernel(collective, schedule, chip_), {}));

    ArrayBuilder b(collective);
    const Value table = PerDeviceOp::create(
        b, RankedTensorType::get(schedule.table.getType().getShape().drop_front(), b.getI32Type()),
        schedule.table);
    SmallVector<Type> results{collective.getType()};
    Sizes overwrites{collective.getKind() == Collective::AllReduce ? 1 : -1};
    if (collective.getKind() == Collective::ReduceScatter)
      results.push_back(collective.getInput().getType());
    if (collective.getCombiner()) results.push_back(collective.getType().clone(schedule.landing));
    overwrites.resize(results.size(), -1);
    auto launch =
        LaunchOp::create(b, results, written.names, ValueRange{table, collective.getInput()});
    launch->setAttr(kNameAttr, b.getStringAttr(stringifyCollective(collective.getKind())));
    launch->setAttr(kKindAttr, b.getStringAttr("collective"));
    launch->setAttr(kLinksAttr, b.getI64IntegerAttr(schedule.links));
    launch->setAttr(kOverwritesAttr, b.getDenseI64ArrayAttr(overwrites));
    if (!schedule.cell.empty()) launch->setAttr(kCellAttr, b.getDenseI64ArrayAttr(schedule.cell));
    launch->setAttr(kScratchAttr, b.getI64IntegerAttr(std::ssize(results) - 1));
    replace(collective, launch.getResult(0));
  }

  ModuleOp module_;
  const isa::Generation& chip_;
  mlir::SymbolTable symbols_;
  std::map<std::vector<const void*>, Written> written_;
  int count_ = 0;
};

}  // namespace

void writeKernels(ModuleOp module, const isa::Generation& chip) {
  KernelWriter(module, chip).run();
}

}  // namespace tpusim::program
