#include "compiler/common/limits.h"

#include "compiler/common/diagnostics.h"
#include "isa/limits.h"

namespace tpusim::compiler {
namespace {

/// The limit on elements is for one device's part, and an array over a mesh may be this much
/// larger.
constexpr double kMostShards = 0x1p12;

/// A size of 0 counts as 1, because strides and padding still grow with the other sizes.
double elementsIn(ArrayRef<int64_t> shape) {
  double elements = 1;
  for (const int64_t size : shape) elements *= static_cast<double>(std::max<int64_t>(size, 1));
  return elements;
}

class LimitChecker {
 public:
  LimitChecker(const std::string& name, bool is_sharded) : name_(name), is_sharded_(is_sharded) {}

  void check(Operation& op, int depth) {
    if (depth > limits::kRegionDepth) tooDeep("regions", limits::kRegionDepth);
    depthOf(mlir::Attribute(op.getLoc()), 0);
    current_ = &op;
    depthOf(mlir::Attribute(op.getAttrDictionary()), 0);
    for (const Type type : op.getResultTypes()) depthOf(type, 0);
    for (mlir::Region& region : op.getRegions()) {
      for (mlir::Block& block : region) {
        for (const Type type : block.getArgumentTypes()) depthOf(type, 0);
        for (Operation& inner : block) check(inner, depth + 1);
      }
    }
  }

 private:
  [[noreturn]] void tooDeep(const char* what, int limit) const {
    badInput("{}: {} nest more than {} deep, which is tpusim's limit", name_, what, limit);
  }

  void checkSize(mlir::Attribute /*attribute*/) const {}
  void checkSize(Type type) const {
    const auto shaped = dyn_cast<mlir::ShapedType>(type);
    if (!shaped || !shaped.hasRank()) return;
    const double most =
        limits::kElements * (is_sharded_ && llvm::isa<mlir::TensorType>(type) ? kMostShards : 1);
    if (shaped.getRank() <= limits::kRank && elementsIn(shaped.getShape()) < most &&
        llvm::all_of(shaped.getShape(), [](int64_t size) { return size <= INT32_MAX; }))
      return;
    throw Error(
        {ErrorKind::kUnsupported,
         fmt::format("{} is past tpusim's limit of {} axes, 2^40 elements, and 2^31 along one axis",
                     textOf(type), limits::kRank)})
        .within(current_ ? siteOf(current_->getLoc()).location() : name_);
  }

  /// Checks an attribute or a type that is nested inside `around` others.
  template <typename Element>
  int depthOf(Element element, int around) {
    if (!element) return 0;
    int depth = depths_.lookup(element.getAsOpaquePointer());
    if (depth == 0 && around <= limits::kBracketDepth) {
      const auto visit = [&](auto part) { depth = std::max(depth, depthOf(part, around + 1)); };
      element.walkImmediateSubElements(visit, visit);
      checkSize(element);
      depths_[element.getAsOpaquePointer()] = ++depth;
    }
    if (around + depth > limits::kBracketDepth) tooDeep("attributes", limits::kBracketDepth);
    return depth;
  }

  const std::string& name_;
  Operation* current_ = nullptr;
  bool is_sharded_;
  llvm::DenseMap<const void*, int> depths_;
};

/// An estimate of the vregs in an operation's results. It is rough, because layouts have not been
/// chosen yet.
double vregsOf(Operation* op, int sublanes) {
  double vregs = 0;
  for (const Type type : op->getResultTypes()) {
    const auto vector = dyn_cast<VectorType>(type);
    if (!vector || vector.getRank() == 0) continue;
    const ArrayRef<int64_t> shape = vector.getShape();
    const int64_t rows = shape.size() > 1 ? shape.end()[-2] : 1;
    vregs += elementsIn(shape.drop_back(std::min<size_t>(shape.size(), 2))) *
             static_cast<double>(ceilDiv(rows, sublanes) *
                                 ceilDiv(shape.back(), isa::TensorCore::kLanes));
  }
  if (auto matmul = dyn_cast<tpu::MatmulOp>(op)) {
    for (const int64_t axis : matmul.getDimensions().getLhsContracting())
      vregs *= static_cast<double>(
          ceilDiv(matmul.getLhs().getType().getDimSize(axis), isa::TensorCore::kLanes));
  }
  return vregs;
}

}  // namespace

void checkLimits(ModuleOp module, const std::string& name) {
  const bool is_sharded = llvm::any_of(
      module.getOps(), [](Operation& op) { return op.getName().getStringRef() == "sdy.mesh"; });
  LimitChecker(name, is_sharded).check(*module, 0);
}

void checkUnrolledSize(func::FuncOp kernel, int sublanes) {
  double vregs = 0;
  kernel.walk([&](Operation* op) {
    vregs += vregsOf(op, sublanes);
    if (vregs <= limits::kUnrolledVregs) return;
    failAt(
        op, ErrorKind::kUnsupported,
        fmt::format("the kernel unrolls to more than {} vregs of results, which is tpusim's limit.",
                    limits::kUnrolledVregs),
        "Use smaller blocks, or a loop that is not unrolled.");
  });
}

}  // namespace tpusim::compiler
