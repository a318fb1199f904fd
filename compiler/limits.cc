#include "compiler/limits.h"

#include "compiler/diagnostics.h"
#include "isa/limits.h"

namespace tpusim::compiler {
namespace {

/// A size of 0 counts as 1, because strides and padding still grow with the other sizes.
double elementsIn(ArrayRef<int64_t> shape) {
  double elements = 1;
  for (const int64_t size : shape) elements *= static_cast<double>(std::max<int64_t>(size, 1));
  return elements;
}

class LimitChecker {
 public:
  explicit LimitChecker(const std::string& name) : name_(name) {}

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
    if (shaped.getRank() <= limits::kRank && elementsIn(shaped.getShape()) < limits::kElements &&
        llvm::all_of(shaped.getShape(), [](int64_t size) { return size <= INT32_MAX; }))
      return;
    fail(ErrorKind::kUnsupported,
         "{}: {} is past tpusim's limit of {} axes, 2^40 elements, and 2^31 along one axis",
         current_ ? siteOf(current_->getLoc()).location() : name_, textOf(type), limits::kRank);
  }

  /// Of an attribute or a type that lies inside `around` others.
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
  llvm::DenseMap<const void*, int> depths_;
};

/// Roughly, as layouts are yet to be chosen.
double vregsOf(Operation* op, int sublanes) {
  double vregs = 0;
  for (const Type type : op->getResultTypes()) {
    const auto vector = dyn_cast<VectorType>(type);
    if (!vector || vector.getRank() == 0) continue;
    const ArrayRef<int64_t> shape = vector.getShape();
    const int64_t rows = shape.size() > 1 ? shape.end()[-2] : 1;
    vregs += elementsIn(shape.drop_back(std::min<size_t>(shape.size(), 2))) *
             static_cast<double>(ceilDiv(rows, sublanes) * ceilDiv(shape.back(), isa::kLanes));
  }
  if (auto matmul = dyn_cast<tpu::MatmulOp>(op)) {
    for (const int64_t axis : matmul.getDimensions().getLhsContracting())
      vregs *=
          static_cast<double>(ceilDiv(matmul.getLhs().getType().getDimSize(axis), isa::kLanes));
  }
  return vregs;
}

}  // namespace

void checkLimits(ModuleOp module, const std::string& name) { LimitChecker(name).check(*module, 0); }

void checkUnrolledSize(func::FuncOp kernel, int sublanes) {
  double vregs = 0;
  kernel.walk([&](Operation* op) {
    vregs += vregsOf(op, sublanes);
    if (vregs <= limits::kUnrolledVregs) return;
    failAt(op, ErrorKind::kUnsupported,
           fmt::format("the kernel unrolls to more than {} vregs of results, which is tpusim's "
                       "limit. Use smaller blocks, or a loop that is not unrolled.",
                       limits::kUnrolledVregs));
  });
}

}  // namespace tpusim::compiler
