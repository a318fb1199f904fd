#include "compiler/grid/peers.h"

#include "compiler/common/types.h"

namespace tpusim::compiler {
namespace {

/// The semaphores of the entry barrier: one for the cores of a chip, and one for each round of the
/// barrier between devices.
constexpr int64_t kEntrySemaphores = 32;

class EntryBarrier {
 public:
  explicit EntryBarrier(ScalarBuilder& builder)
      : b_(builder),
        flags_(tpu::AllocOp::create(b_,
                                    refType({kEntrySemaphores}, b_.getType<tpu::SemaphoreType>(),
                                            tpu::MemorySpace::semaphore_mem),
                                    "entry_barrier", isa::nameOf(isa::Role::kInternal))) {}

  /// The barrier between the cores of a chip. A chip has at most two, so each signals the other and
  /// waits.
  void joinCores() {
    const Value others = b_.sub(tpu::CoreCountOp::create(b_), b_.number(1));
    meet(b_.number(0), Value(), b_.sub(others, tpu::CoreIdOp::create(b_)));
  }

  /// A dissemination barrier. In round r a device signals the one 2^r further on, so after it each
  /// has heard, through others, from the 2^(r+1) devices up to itself.
  void joinDevices() {
    const Value one = b_.number(1);
    const Value devices = tpu::DeviceCountOp::create(b_);
    const Value device = tpu::DeviceIdOp::create(b_);
    const auto distanceIn = [&](Value round) { return b_.createOrFold<arith::ShLIOp>(one, round); };
    auto loop = scf::WhileOp::create(b_, b_.getI32Type(), b_.number(0));
    const mlir::OpBuilder::InsertionGuard guard(b_);

    Value round =
        b_.createBlock(&loop.getBefore(), {}, b_.getI32Type(), b_.getLoc())->getArgument(0);
    const Value is_needed =
        arith::CmpIOp::create(b_, arith::CmpIPredicate::slt, distanceIn(round), devices);
    scf::ConditionOp::create(b_, is_needed, round);

    round = b_.createBlock(&loop.getAfter(), {}, b_.getI32Type(), b_.getLoc())->getArgument(0);
    const Value next = b_.add(round, one);
    meet(next, arith::RemSIOp::create(b_, b_.add(device, distanceIn(round)), devices), Value());
    scf::YieldOp::create(b_, next);
  }

 private:
  void meet(Value number, Value device, Value core) {
    const auto type = cast<MemRefType>(flags_.getType());
    const Value slice = tpu::SliceOp::create(b_, type.clone({1}), flags_, number, ValueRange());
    const Value flag = tpu::SqueezeOp::create(b_, type.clone(ArrayRef<int64_t>()), slice);
    const Value one = b_.number(1);
    tpu::SemSignalOp::create(b_, flag, one, device, core, Value());
    tpu::SemWaitOp::create(b_, flag, one);
  }

  ScalarBuilder& b_;
  Value flags_;
};

}  // namespace

std::optional<Split> chooseSplit(const MosaicKernel& kernel) {
  const auto attribute = kernel.function->getAttrOfType<mlir::ArrayAttr>(tpu::kSemanticsAttr);
  const auto is = [&](size_t axis, tpu::DimensionSemantics semantics) {
    return attribute && axis < attribute.size() &&
           attribute[axis] == tpu::DimensionSemanticsAttr::get(attribute.getContext(), semantics);
  };
  std::optional<Split> best;
  int64_t best_rank = 0;
  for (const auto [axis, size] : llvm::enumerate(kernel.grid)) {
    if (is(axis, tpu::DimensionSemantics::core_parallel))
      return size > 1 ? std::optional(Split{axis, size}) : std::nullopt;
    if (!is(axis, tpu::DimensionSemantics::parallel) || size == 0 || size == 1) continue;
    int64_t rank = size % 2 == 0 ? INT64_MAX : size;
    if (mlir::ShapedType::isDynamic(size)) rank = 1;
    if (rank <= best_rank) continue;
    best = Split{axis, 0};
    best_rank = rank;
  }
  return best;
}

void buildBarriers(ScalarBuilder& builder, func::FuncOp kernel, bool is_split) {
  Value barrier;
  kernel.walk([&](tpu::SemBarrierOp use) {
    if (!barrier) barrier = builder.clone(*use)->getResult(0);
    use.replaceAllUsesWith(barrier);
    use.erase();
  });
  if (barrier || kernel->hasAttr(tpu::kSkipBarrierAttr)) return;

  bool names_device = false;
  bool names_core = false;
  kernel.walk([&](Operation* op) {
    llvm::TypeSwitch<Operation*>(op).Case<tpu::EnqueueDmaOp, tpu::SemSignalOp>([&](auto sender) {
      names_device |= static_cast<bool>(sender.getDeviceId());
      names_core |= static_cast<bool>(sender.getCoreId());
    });
  });
  const bool joins_cores = is_split && names_core && !isForSparseCores(kernel);
  if (!names_device && !joins_cores) return;
  EntryBarrier entry(builder);
  if (joins_cores) entry.joinCores();
  if (names_device) entry.joinDevices();
}

}  // namespace tpusim::compiler
