#include "compiler/lower/variables.h"

#include "compiler/common/diagnostics.h"
#include "compiler/common/types.h"

namespace tpusim::compiler {
namespace {

using Role = isa::Variable::Role;

bool holdsNumbers(Type type) { return llvm::isa<VectorType>(type) || type.isIntOrIndexOrFloat(); }

Role roleOf(Operation* op) {
  if (op->hasTrait<mlir::OpTrait::ConstantLike>()) return Role::kConstant;
  if (op->getNumRegions() > 0 || op->getNumOperands() == 0 ||
      !llvm::all_of(op->getOperandTypes(), holdsNumbers) ||
      llvm::isa<arith::BitcastOp, tpu::BitcastOp>(op))
    return Role::kInput;
  return isElementwise(op) ? Role::kElementwise : Role::kOther;
}

bool leavesItsLine(Value value) {
  const isa::Site own = siteOf(value.getLoc());
  return llvm::any_of(value.getUsers(), [&](Operation* user) {
    if (user->getNumResults() == 0 || user->getNumRegions() > 0) return true;
    // In a saved module, JAX's jitted functions have no line. They count as part of the caller's.
    const isa::Site theirs = siteOf(user->getLoc());
    return theirs.line > 0 && theirs != own;
  });
}

}  // namespace

uint32_t VariableRecorder::variableOf(Value value, Operation* user) {
  const auto [known, is_new] = variables_.try_emplace(value, info_.variables.size());
  if (!is_new) return known->second;
  const Tiles& tiles = l_.tiles(value);
  info_.variables.push_back(
      {.type = arrayTypeOf(value.getType(), user),
       .is_mask = isMask(value.getType()),
       .holders = tiles.vregs,
       .placeOf = [tiles = tiles](const Index& element) -> isa::ElementPlace {
         if (tiles.shape().empty()) return {tiles.vregs.front()};
         const auto [vreg, strip, lane] = tiles.find(element);
         const int bits = tiles.layout().bits;
         return {vreg, static_cast<uint16_t>(strip * bits / 32 * isa::TensorCore::kLanes + lane),
                 static_cast<uint8_t>(strip * bits % 32)};
       }});
  return known->second;
}

void VariableRecorder::noteResults(Operation* op) {
  Role role = roleOf(op);
  if (role != Role::kConstant && !op->getParentOfType<tpu::BodyOp>()) return;
  // A load that is lowered together with its user has no registers of its own.
  if (!llvm::all_of(op->getOperands(), [&](Value operand) { return l_.isBound(operand); }))
    role = Role::kInput;
  std::vector<uint32_t> operands;
  if (role != Role::kInput) {
    for (const Value operand : op->getOperands()) operands.push_back(variableOf(operand, op));
  }
  for (const Value result : op->getResults()) {
    if (!holdsNumbers(result.getType()) || !l_.isBound(result)) continue;
    isa::Variable& variable = info_.variables[variableOf(result, op)];
    variable.role = role;
    // Equal constants are merged and hoisted, so they belong to no line.
    if (role == Role::kConstant) continue;
    variable.lines = tracebackOf(op->getLoc());
    if (variable.lines.empty()) variable.lines.emplace_back();
    variable.lines.front().what = op->getName().getStringRef();
    variable.leaves_its_line = leavesItsLine(result);
    variable.operands = operands;
    variable.block = currentBlock();
  }
}

void VariableRecorder::noteAssignment(std::span<const Operand> targets,
                                      std::span<const Operand> sources) {
  for (const auto [target, source] : llvm::zip(targets, sources))
    info_.assignments[currentBlock()].emplace_back(target, source);
}

void VariableRecorder::noteJoin() {
  if (!l_.program().blocks.back().instructions.empty()) return;
  for (isa::Variable& variable : llvm::reverse(info_.variables)) {
    if (variable.block && *variable.block < currentBlock()) break;
    variable.block.reset();
  }
}

}  // namespace tpusim::compiler
