// Lowers a kernel's control flow, and dispatches every other operation to its file in operations/.
#include "compiler/lower/lower.h"

#include "compiler/common/diagnostics.h"
#include "compiler/common/types.h"
#include "compiler/lower/lowering.h"
#include "compiler/lower/variables.h"
#include "compiler/memory/capacity.h"
#include "compiler/memory/ref_view.h"

namespace tpusim::compiler {
namespace {

class ControlFlow {
 public:
  /// `recorder` may be null.
  ControlFlow(Lowering& lowering, VariableRecorder* recorder) : l_(lowering), recorder_(recorder) {}

  void lowerBlock(mlir::Block& block) {
    for (Operation& op : block.without_terminator()) {
      lowerOperation(&op);
      if (recorder_) recorder_->noteResults(&op);
    }
    if (recorder_) recorder_->noteJoin();
  }

 private:
  void enter(Operation* op) {
    isa::Site site = siteOf(op->getLoc());
    // JAX gives no line to a library function that is the whole body of a branch or a scope.
    for (Operation* outer = op; site.file.empty() && (outer = outer->getParentOp());) {
      if (!llvm::isa<tpu::BodyOp, func::FuncOp, ModuleOp>(outer)) site = siteOf(outer->getLoc());
    }
    site.what = op->getName().getStringRef();
    for (const StringRef name : {tpu::kRewriteAttr, tpu::kReasonAttr}) {
      if (const auto text = op->getAttrOfType<mlir::StringAttr>(name)) site.what = text.getValue();
    }
    l_.setOrigin(site, causeOf(op));
  }

  void lowerOperation(Operation* op) {
    if (isAllocation(op)) {
      l_.bufferFor(op->getResult(0));
      return;
    }
    // These need no instructions. A view is traced at each use, the profiler's marks change neither
    // values nor time, and the model has only one clock frequency.
    if (isView(op) ||
        llvm::isa<tpu::TraceStartOp, tpu::TraceStopOp, tpu::TraceValueOp, tpu::RequestPStateOp>(op))
      return;
    if (op->getNumRegions() > 0 && llvm::any_of(op->getOperandTypes(), llvm::IsaPred<MemRefType>)) {
      unsupported(op, "a reference that a loop carries");
    }
    for (const Type type : op->getResultTypes()) {
      if (llvm::isa<MemRefType>(type)) unsupportedOperation(op);
      formatOf(type, op);
    }
    enter(op);
    if (lowerElementwise(l_, op) || lowerCreation(l_, op) || lowerAccess(l_, op) ||
        lowerMovement(l_, op) || lowerCopyOrSignal(l_, op) || lowerExplicitMxu(l_, op) ||
        lowerRandom(l_, op) || lowerSubcoreOperation(l_, op) || lowerDebugging(l_, op)) {
      return;
    }
    llvm::TypeSwitch<Operation*>(op)
        .Case([&](tpu::MatmulOp matmul) { lowerMatmul(l_, matmul); })
        .Case([&](vector::MultiDimReductionOp reduction) { lowerReduction(l_, reduction); })
        .Case([&](tpu::AssumeMultipleOp promise) {
          l_.check(Opcode::kCheckMultiple, l_.operand(promise.getValue()),
                   imm(promise.getMultiple()), "broken promise: the value given to pl.multiple_of");
          l_.bind(promise, l_.tiles(promise.getValue()));
        })
        .Case([&](tpu::GridStepOp step) {
          for (const auto [axis, index] : llvm::enumerate(step.getIndices()))
            l_.emit(Opcode::kGridIndex, {imm(static_cast<int64_t>(axis)), l_.operand(index)});
        })
        .Case<scf::ForOp, scf::WhileOp, scf::IfOp, scf::IndexSwitchOp, tpu::RegionOp, tpu::BodyOp>(
            [&](auto structured) { lowerOne(structured); })
        .Default([](Operation* other) { unsupportedOperation(other); });
  }

  static ValueRange yielded(mlir::Block& block) { return block.getTerminator()->getOperands(); }

  std::vector<Operand> registersOf(ValueRange values) const {
    std::vector<Operand> registers;
    for (const Value value : values) llvm::append_range(registers, l_.tiles(value).vregs);
    return registers;
  }

  /// Gives `receivers` registers of their own, laid out like `senders`.
  void declare(ValueRange receivers, ValueRange senders) {
    for (const auto [receiver, sender] : llvm::zip(receivers, senders)) {
      Tiles variables = l_.tiles(sender);
      for (Operand& vreg : variables.vregs) vreg = l_.newRegister(fileOf(receiver.getType()));
      l_.bind(receiver, variables);
    }
  }

  /// Assigns registers in parallel. Nothing but a branch may follow the assignment in its block.
  void assign(const std::vector<Operand>& targets, const std::vector<Operand>& sources) {
    l_.assign(targets, sources);
    if (recorder_) recorder_->noteAssignment(targets, sources);
  }

  void assign(ValueRange receivers, ValueRange senders) {
    assign(registersOf(receivers), registersOf(senders));
  }

  void alias(ValueRange receivers, ValueRange senders) {
    for (const auto [receiver, sender] : llvm::zip(receivers, senders))
      l_.bind(receiver, l_.tiles(sender));
  }

  void lowerOne(scf::ForOp loop) {
    const Format format = loop.getUnsignedCmp() ? Format::kU32 : Format::kS32;
    const auto inRange = [&](Operand index) {
      return l_.apply(Kind::kScalar, Alu::kLt, format, index, l_.operand(loop.getUpperBound()));
    };
    const ValueRange variables = loop.getBody()->getArguments();
    SmallVector<Value> initial{loop.getLowerBound()};
    llvm::append_range(initial, loop.getInitArgs());
    const Operand runs = inRange(l_.operand(loop.getLowerBound()));
    declare(variables, initial);
    assign(variables, initial);
    std::optional<size_t> skip;
    if (runs != imm(1)) skip = l_.branchForward(Opcode::kBranchUnless, runs);

    const Operand top = l_.startBlock();
    lowerBlock(*loop.getBody());
    enter(loop);
    std::vector<Operand> next = registersOf(yielded(*loop.getBody()));
    next.insert(next.begin(), l_.scalar(Alu::kAdd, l_.operand(loop.getInductionVar()),
                                        l_.operand(loop.getStep())));
    const Operand again = inRange(next.front());
    assign(registersOf(variables), next);
    l_.emit(Opcode::kBranch, {top, again});
    if (skip) l_.land(*skip);
    alias(loop.getResults(), loop.getRegionIterArgs());
  }

  void lowerOne(scf::WhileOp loop) {
    declare(loop.getBeforeArguments(), loop.getInits());
    assign(loop.getBeforeArguments(), loop.getInits());
    if (recorder_) recorder_->noteJoin();
    const Operand top = l_.startBlock();
    lowerBlock(*loop.getBeforeBody());
    enter(loop);
    const size_t exit =
        l_.branchForward(Opcode::kBranchUnless, l_.operand(loop.getConditionOp().getCondition()));
    alias(loop.getAfterArguments(), loop.getConditionOp().getArgs());
    alias(loop.getResults(), loop.getConditionOp().getArgs());
    lowerBlock(*loop.getAfterBody());
    enter(loop);
    assign(loop.getBeforeArguments(), yielded(*loop.getAfterBody()));
    l_.emit(Opcode::kBranch, {top, imm(1)});
    l_.land(exit);
  }

  /// Lowers one of the arms of `op`, which leaves what it yields in the results.
  void lowerArm(Operation* op, mlir::Block& arm, bool is_first) {
    lowerBlock(arm);
    enter(op);
    if (is_first) declare(op->getResults(), yielded(arm));
    assign(op->getResults(), yielded(arm));
  }

  void lowerOne(scf::IfOp branch) {
    // An `else` that only yields scalars needs no arm: they are assigned ahead of the branch.
    mlir::Block* otherwise = branch.elseBlock();
    const bool has_arm =
        otherwise && (!otherwise->without_terminator().empty() ||
                      llvm::any_of(branch.getResultTypes(), llvm::IsaPred<VectorType>));
    if (otherwise && !has_arm) lowerArm(branch, *otherwise, /*is_first=*/true);
    const size_t skip = l_.branchForward(Opcode::kBranchUnless, l_.operand(branch.getCondition()));
    lowerArm(branch, *branch.thenBlock(), /*is_first=*/has_arm);
    if (!has_arm) return l_.land(skip);
    const size_t done = l_.branchForward(Opcode::kBranch, imm(1));
    l_.land(skip);
    lowerArm(branch, *otherwise, /*is_first=*/false);
    l_.land(done);
  }

  void lowerOne(scf::IndexSwitchOp choice) {
    SmallVector<size_t> exits;
    for (const auto [value, arm] : llvm::zip(choice.getCases(), choice.getCaseRegions())) {
      const size_t skip = l_.branchForward(
          Opcode::kBranchUnless, l_.scalar(Alu::kEq, l_.operand(choice.getArg()), imm(value)));
      lowerArm(choice, arm.front(), exits.empty());
      exits.push_back(l_.branchForward(Opcode::kBranch, imm(1)));
      l_.land(skip);
    }
    lowerArm(choice, choice.getDefaultBlock(), exits.empty());
    for (const size_t exit : exits) l_.land(exit);
  }

  void lowerOne(tpu::RegionOp region) {
    lowerBlock(*region.getBody());
    alias(region.getResults(), yielded(*region.getBody()));
    if (!isMemoryReusedAfter(region)) return;
    for (memref::AllocaOp scoped : region.getBody()->getOps<memref::AllocaOp>()) {
      // Another subcore may still be in this scope.
      if (!isCopied(scoped) || spaceOf(scoped.getType(), scoped) == isa::Space::kSharedVmem)
        continue;
      l_.setOrigin(siteOf(region.getLoc()), isa::Cause::kKernel);
      l_.emit(Opcode::kDiscard, {l_.bufferFor(scoped)});
    }
  }

  /// Whether the scope's memory is used again afterwards, by a later scope or by the next iteration
  /// of this one.
  static bool isMemoryReusedAfter(Operation* scope) {
    for (Operation* op = scope; op; op = op->getParentOp()) {
      if (llvm::isa<scf::ForOp, scf::WhileOp>(op)) return true;
      for (Operation* later = op->getNextNode(); later; later = later->getNextNode()) {
        if (later->walk([](memref::AllocaOp) { return mlir::WalkResult::interrupt(); })
                .wasInterrupted())
          return true;
      }
      if (llvm::isa<func::FuncOp>(op->getParentOp())) break;
    }
    return false;
  }

  static bool isCopied(Operation* reference) {
    return llvm::any_of(reference->getUsers(), [](Operation* user) {
      return llvm::isa<tpu::EnqueueDmaOp, tpu::EnqueueIndirectDmaOp>(user) ||
             (isView(user) && isCopied(user));
    });
  }

  void lowerOne(tpu::BodyOp body) {
    l_.setInBody(true);
    lowerBlock(*body.getBody());
    l_.setInBody(false);
  }

  Lowering& l_;
  VariableRecorder* recorder_;
};

int coresOf(func::FuncOp kernel, const isa::Generation& chip) {
  const auto wanted = kernel->getAttrOfType<mlir::IntegerAttr>(tpu::kCoresAttr);
  if (!wanted) return 1;
  if (!isForSparseCores(kernel) && wanted.getValue().ugt(chip.cores())) {
    refuse(kernel, "",
           fmt::format("the kernel maps over {} cores, and a device of {} has {}.", wanted.getInt(),
                       chip.name, chip.cores()),
           "Leave num_cores out of the mesh, and JAX finds their number.");
  }
  return wanted.getInt() == 0 ? chip.cores() : static_cast<int>(wanted.getInt());
}

}  // namespace

isa::Program lower(func::FuncOp kernel, const isa::Generation& chip, bool with_debug_info) {
  const auto name = kernel->getAttrOfType<mlir::StringAttr>(tpu::kNameAttr);
  isa::Program program{.name = (name ? name.getValue() : kernel.getName()).str(),
                       .device = chip.name,
                       .vmem_limit_bytes = vmemLimitOf(kernel, chip),
                       .cores = coresOf(kernel, chip),
                       .subcores = subcoresOf(kernel),
                       .checks_bounds = !kernel->hasAttr(tpu::kNoBoundsChecksAttr),
                       .checks_semaphores = !kernel->hasAttr(tpu::kNoSemaphoreChecksAttr),
                       .warnings = warningsOf(kernel)};
  Lowering lowering(program, chip);
  lowering.setOrigin(siteOf(kernel.getLoc()), isa::Cause::kPipeline);
  for (const Value array : kernel.getArguments()) lowering.bufferFor(array);
  const mlir::FunctionType signature = signatureOf(kernel);
  if (program.inputs().size() != signature.getNumInputs() ||
      program.outputs().size() != signature.getNumResults()) {
    failAt(kernel, ErrorKind::kInput,
           "the kernel needs an argument for each operand and result of its tpu.signature");
  }
  VariableRecorder recorder(lowering);
  ControlFlow(lowering, with_debug_info ? &recorder : nullptr).lowerBlock(kernel.front());
  if (with_debug_info) program.debug_info = std::make_shared<isa::DebugInfo>(recorder.take());
  requireEmptyMxuQueues(lowering);
  lowering.markOffPeak(allocationsAtPeak(kernel));
  return program;
}

}  // namespace tpusim::compiler
