#include "compiler/import/deserialize.h"

#include "compiler/common/diagnostics.h"
#include "compiler/import/newer_operations.h"

namespace tpusim::compiler {
namespace {

/// The newest serialization version that is read. Versions from 16 on write every operation of our
/// dialect in the same way.
constexpr int64_t kNewestVersion = 23;
constexpr llvm::StringLiteral kPrefix = "stable_mosaic.";
constexpr llvm::StringLiteral kVersionAttr = "stable_mosaic.version";
constexpr llvm::StringLiteral kSegments = "operandSegmentSizes";

/// An operation while it is being converted from its stable form to its real one.
struct PendingOperation {
  Operation* stable;
  StringRef name;
  mlir::NamedAttrList attributes;

  void setSegments(ArrayRef<int32_t> sizes) {
    attributes.set(kSegments, mlir::DenseI32ArrayAttr::get(stable->getContext(), sizes));
  }

  /// The operation gained an optional last operand.
  void appendSegment() {
    const auto old = llvm::dyn_cast_or_null<mlir::DenseI32ArrayAttr>(attributes.get(kSegments));
    SmallVector<int32_t> sizes(old ? old.asArrayRef() : ArrayRef<int32_t>());
    sizes.push_back(0);
    setSegments(sizes);
  }

  /// `dimension` became the list `dimensions`.
  void listDimension() {
    const auto one = llvm::dyn_cast_or_null<mlir::IntegerAttr>(attributes.erase("dimension"));
    if (!one) return;
    const int32_t axis = static_cast<int32_t>(one.getValue().getSExtValue());
    attributes.set("dimensions", mlir::DenseI32ArrayAttr::get(stable->getContext(), {axis}));
  }

  void densifyReductionDims() {
    const auto list = llvm::dyn_cast_or_null<mlir::ArrayAttr>(attributes.get("reduction_dims"));
    if (!list || !llvm::all_of(list, llvm::IsaPred<mlir::IntegerAttr>)) return;
    const auto axes =
        llvm::map_to_vector(list.getAsValueRange<mlir::IntegerAttr>(),
                            [](const llvm::APInt& axis) { return axis.getSExtValue(); });
    attributes.set("reduction_dims", mlir::DenseI64ArrayAttr::get(stable->getContext(), axes));
  }

  /// A true splat of i1 is one byte, 0x01 or 0xff by version, and MLIR knows only one of them.
  void normalizeBoolSplat() {
    const auto dense = llvm::dyn_cast_or_null<mlir::DenseIntElementsAttr>(attributes.get("value"));
    if (!dense || !dense.getElementType().isInteger(1) || dense.getRawData().size() != 1) return;
    attributes.set("value",
                   mlir::DenseElementsAttr::get(dense.getType(), dense.getRawData()[0] != 0));
  }
};

struct Upgrade {
  int64_t version;  ///< Applies to files older than this.
  StringRef operation;
  void (*apply)(PendingOperation&);
};

/// The upgrades, in the order of their versions. A version that only added an attribute needs no
/// entry, because the dialect's default for that attribute is the old behaviour.
constexpr Upgrade kUpgrades[] = {
    {2, "tpu.enqueue_dma",
     [](PendingOperation& op) {
       const int32_t remote = op.stable->getNumOperands() == 5 ? 1 : 0;
       op.setSegments({1, remote, 1, 1, remote, 0});
     }},
    {2, "tpu.sem_signal",
     [](PendingOperation& op) {
       op.setSegments({1, 1, op.stable->getNumOperands() == 3 ? 1 : 0, 0});
     }},
    {3, "vector.multi_reduction", [](PendingOperation& op) { op.densifyReductionDims(); }},
    {5, "tpu.dynamic_gather", [](PendingOperation& op) { op.listDimension(); }},
    {6, "tpu.iota", [](PendingOperation& op) { op.listDimension(); }},
    {7, "tpu.wait_dma2", [](PendingOperation& op) { op.setSegments({1, 1, 1, 0, 0}); }},
    {14, "tpu.enqueue_dma", [](PendingOperation& op) { op.appendSegment(); }},
    {14, "tpu.sem_signal", [](PendingOperation& op) { op.appendSegment(); }},
    {kNewestVersion + 1, "arith.constant", [](PendingOperation& op) { op.normalizeBoolSplat(); }},
};

int64_t versionOf(ModuleOp module) {
  const auto attribute = module->getAttrOfType<mlir::IntegerAttr>(kVersionAttr);
  const int64_t version = attribute ? attribute.getValue().getSExtValue() : 0;
  if (version < 1) badInput("the kernel has a missing or invalid {}", kVersionAttr.str());
  if (version > kNewestVersion) {
    throw Error({.kind = ErrorKind::kUnsupported,
                 .message = fmt::format("the kernel has Mosaic serialization version {}, and this "
                                        "tpusim reads up to {}. This is a gap in the simulator.",
                                        version, kNewestVersion),
                 .remedy = "Lower the kernel with an older JAX, or use a newer tpusim."});
  }
  return version;
}

void replace(PendingOperation& draft) {
  Operation* stable = draft.stable;
  mlir::MLIRContext* context = stable->getContext();
  const mlir::Dialect* dialect = context->getOrLoadDialect(draft.name.split('.').first);
  mlir::OperationState state(stable->getLoc(), draft.name, stable->getOperands(),
                             stable->getResultTypes());
  if (!state.name.isRegistered() && !(dialect && dialect->allowsUnknownOperations())) {
    unsupported(stable, fmt::format("`{}`", draft.name.str()));
  }
  for (mlir::Region& region : stable->getRegions()) state.addRegion()->takeBody(region);
  state.addAttributes(draft.attributes);
  Operation* real = mlir::OpBuilder(stable).create(state);
  stable->replaceAllUsesWith(real);
  stable->erase();
}

}  // namespace

bool isSerialized(ModuleOp module) {
  return module->hasAttr(kVersionAttr) || llvm::any_of(module.getOps(), [](Operation& op) {
           return op.getName().getStringRef().starts_with(kPrefix);
         });
}

void deserialize(ModuleOp module) {
  const int64_t version = versionOf(module);
  module->removeAttr(kVersionAttr);
  SmallVector<Operation*> operations;
  module.getBody()->walk([&](Operation* op) { operations.push_back(op); });
  for (Operation* op : operations) {
    PendingOperation draft{op, op->getName().getStringRef(), op->getAttrs()};
    if (!draft.name.consume_front(kPrefix)) {
      failAt(op, ErrorKind::kInput,
             "this operation of a serialized kernel is not in serialized form");
    }
    for (const Upgrade& upgrade : kUpgrades) {
      if (version < upgrade.version && draft.name == upgrade.operation) upgrade.apply(draft);
    }
    if (!replaceNewerOperation(op, draft.name)) replace(draft);
  }
}

void restoreLocations(ModuleOp module, ModuleOp locations) {
  // The locations come in this order: that of an operation, those of the arguments of its blocks,
  // and then those of the operations inside.
  SmallVector<llvm::PointerUnion<Operation*, mlir::BlockArgument>> owners;
  module->walk<mlir::WalkOrder::PreOrder>([&](Operation* op) {
    owners.push_back(op);
    for (mlir::Region& region : op->getRegions()) {
      for (mlir::Block& block : region) llvm::append_range(owners, block.getArguments());
    }
  });
  const auto list = locations->getAttrOfType<mlir::ArrayAttr>("tpu.locs");
  if (!list || list.size() != owners.size() ||
      !llvm::all_of(list, llvm::IsaPred<mlir::LocationAttr>))
    return;
  for (const auto [owner, location] : llvm::zip(owners, list.getAsRange<mlir::LocationAttr>())) {
    llvm::isa<Operation*>(owner) ? cast<Operation*>(owner)->setLoc(location)
                                 : cast<mlir::BlockArgument>(owner).setLoc(location);
  }
}

}  // namespace tpusim::compiler
