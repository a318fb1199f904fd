#include "compiler/lower/lowering.h"

#include "compiler/common/types.h"
#include "compiler/layout/requirements.h"
#include "compiler/lower/planner/assemble.h"

namespace tpusim::compiler {

void Lowering::bind(Value value, Tiles tiles) {
  if (fileOf(value.getType()) == Kind::kMask) {
    for (Operand& vreg : tiles.vregs) vreg = asMask(*this, vreg);
  }
  values_.insert_or_assign(value.getAsOpaquePointer(), std::move(tiles));
}

void Lowering::bind(Value scalar, Operand operand) { bind(scalar, Tiles({}, Layout(), operand)); }

Tiles Lowering::resultOf(Operation* op) const {
  return {shapeOf(op->getResult(0).getType()), layoutOf(op, chip().sublanes)};
}

Operand Lowering::bufferFor(Value root) {
  const auto [entry, is_new] = buffers_.try_emplace(
      root, Operand{Kind::kBuffer, static_cast<uint32_t>(program().buffers.size())});
  if (is_new) program().buffers.push_back(bufferOf(root));
  return entry->second;
}

Operand Lowering::bufferFor(const RefView& view) {
  const Operand base = bufferFor(view.root);
  std::vector<isa::Buffer>& buffers = program().buffers;
  const isa::Buffer& own = view.buffer;
  if (own.type == buffers[base.value].type) return base;
  auto known = std::ranges::find_if(buffers, [&](const isa::Buffer& other) {
    return other.view_of == base.asSigned() && other.type == own.type &&
           other.tiling.rows == own.tiling.rows;
  });
  if (known == buffers.end())
    known = buffers.insert(known, {.name = own.name,
                                   .space = own.space,
                                   .role = own.role,
                                   .type = own.type,
                                   .tiling = own.tiling,
                                   .view_of = base.asSigned()});
  return {Kind::kBuffer, static_cast<uint32_t>(known - buffers.begin())};
}

void Lowering::markOffPeak(const llvm::DenseSet<Value>& at_peak) {
  for (const auto& [root, buffer] : buffers_)
    program().buffers[buffer.value].off_peak = root.getDefiningOp() && !at_peak.contains(root);
}

void Lowering::claimMemory(const RefView& view) {
  Operation* allocation = view.root.getDefiningOp();
  const std::optional<UnionMember> own = allocation ? unionMemberOf(allocation) : std::nullopt;
  if (!own) return;
  for (memref::AllocaOp other : allocation->getBlock()->getOps<memref::AllocaOp>()) {
    const std::optional<UnionMember> member = unionMemberOf(other);
    if (member && member->number == own->number && member->group != own->group)
      emit(Opcode::kDiscard, {bufferFor(other)});
  }
}

Kind fileOf(Type type) {
  if (!llvm::isa<VectorType>(type)) return Kind::kScalar;
  return isMask(type) ? Kind::kMask : Kind::kVector;
}

Operand splat(Emitter& emitter, Operand scalar, int bits) {
  const Operand word = emitter.scalar(Alu::kMul, scalar, imm(~0U / isa::lowBits(bits)));
  return emitter.compute(Opcode::kVSplat, {word});
}

Operand splatMask(Emitter& emitter, Operand scalar) {
  return emitter.integer(Alu::kNe, splat(emitter, scalar, 32), imm(0));
}

}  // namespace tpusim::compiler
