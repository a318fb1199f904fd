#include "compiler/lower/planner/single_movement.h"

#include "compiler/lower/planner/gather.h"
#include "compiler/lower/planner/lines.h"
#include "compiler/lower/planner/planner.h"

namespace tpusim::compiler {
namespace {

class Harness {
 public:
  Harness(const isa::Generation& chip, MoveMethod method)
      : program_{
            .name = "movement", .device = chip.name, .vmem_limit_bytes = chip.memory.vmem_bytes},
        e_(program_, chip),
        flag_(e_.ownBuffer(
            {.name = "flag", .space = isa::Space::kSemaphore, .type = {Format::kS32, {1}}})) {
    e_.method = method;
    e_.setOrigin({}, isa::Cause::kPipeline);
  }

  isa::Program run(std::vector<Tiles> operands,
                   llvm::function_ref<Tiles(Emitter&, const std::vector<Tiles>&)> move) {
    std::vector<Operand> windows;
    for (const Tiles& operand : operands) {
      const Operand array = bufferFor(
          operand, {.space = isa::Space::kHbm, .input = static_cast<int>(windows.size())});
      copy(array, windows.emplace_back(bufferFor(operand, {})));
    }
    e_.setInBody(true);
    for (size_t i = 0; i < operands.size(); ++i) {
      for (int64_t number = 0; Operand& vreg : operands[i].vregs)
        vreg = LinePort{e_, windows[i], imm(0)}.load(linesOf(number++));
    }
    e_.setOrigin({}, isa::Cause::kRelayout);
    const Tiles result = move(e_, operands);
    e_.setOrigin({}, isa::Cause::kPipeline);
    const Operand window = bufferFor(result, {});
    for (int64_t number = 0; const Operand vreg : result.vregs)
      LinePort{e_, window, imm(0)}.store(linesOf(number++), vreg);
    e_.setInBody(false);
    copy(window, bufferFor(result, {.space = isa::Space::kHbm, .output = 0}));
    return program_;
  }

 private:
  StridedAccesses linesOf(int64_t vreg) const {
    return {{vreg * e_.chip().sublanes, 1, isa::lowBits(e_.chip().sublanes)}};
  }

  Operand bufferFor(const Tiles& tiles, isa::Buffer buffer) {
    buffer.name = "vregs " + std::to_string(program_.buffers.size());
    buffer.type = {Format::kU32,
                   {std::ssize(tiles.vregs), e_.chip().sublanes, isa::TensorCore::kLanes}};
    buffer.tiling = {2, e_.chip().sublanes};
    return e_.ownBuffer(buffer);
  }

  void copy(Operand from, Operand to) {
    const isa::Buffer& buffer = program_.buffers[from.value];
    isa::Operands operands;
    for (const Operand end : {from, to}) {
      operands.push_back(end);
      for (const int64_t size : buffer.type.shape)
        operands.insert(operands.end(), {imm(0), imm(size)});
    }
    operands.insert(operands.end(), {flag_, imm(0)});
    e_.emit(Opcode::kDmaStart, operands);
    e_.emit(Opcode::kWait, {flag_, imm(0), imm(buffer.payloadBytes())});
  }

  isa::Program program_;
  Emitter e_;
  Operand flag_;
};

}  // namespace

isa::Program conversionProgram(const isa::Generation& chip, const Shape& shape, const Layout& from,
                               const Layout& to, MoveMethod method) {
  return Harness(chip, method)
      .run({Tiles(shape, from)},
           [&](Emitter& e, const std::vector<Tiles>& in) { return relayout(e, in[0], to); });
}

isa::Program gatherProgram(const isa::Generation& chip, const Shape& shape, int axis,
                           MoveMethod method) {
  const Tiles matrix(shape, Layout::native(32, chip.sublanes, Layout::uprightAxes(shape)));
  return Harness(chip, method).run({matrix, matrix}, [&](Emitter& e, const std::vector<Tiles>& in) {
    return gather(e, in[0], in[1], axis);
  });
}

}  // namespace tpusim::compiler
