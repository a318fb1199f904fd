#include "compiler/grid/memory_spaces.h"

#include "compiler/common/types.h"
#include "compiler/memory/ref_view.h"

namespace tpusim::compiler {

bool asksForMemorySpace(Value ref) {
  return llvm::any_of(ref.getUsers(), [](Operation* user) {
    return llvm::isa<tpu::MemorySpaceIsOp, memref::MemorySpaceCastOp>(user) ||
           (isView(user) && asksForMemorySpace(user->getResult(0)));
  });
}

void answerMemorySpaceQuestions(func::FuncOp kernel) {
  kernel.walk([](tpu::MemorySpaceIsOp question) {
    using enum tpu::MemorySpace;
    const isa::Buffer buffer = viewOf(question.getSource(), question).buffer;
    constexpr EnumArray<isa::Space, tpu::MemorySpace> kNames = {
        {hbm, vmem, smem, semaphore_mem, vmem, vmem_shared}};
    const tpu::MemorySpace actual = buffer.on_host ? host : kNames[buffer.space];
    ImplicitLocOpBuilder b(question.getLoc(), question);
    const bool answer = question.getMemorySpace().getValue() == actual;
    question.replaceAllUsesWith(arith::ConstantOp::create(b, b.getBoolAttr(answer)).getResult());
    question.erase();
  });
}

}  // namespace tpusim::compiler
