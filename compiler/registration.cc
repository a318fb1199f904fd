#include "compiler/registration.h"

#include <mlir/Pass/PassRegistry.h>
#include <mlir/Transforms/Passes.h>

#include <mutex>

#include "compiler/common/passes.h"
#include "compiler/program/program.h"

namespace tpusim::compiler {
namespace {
#define GEN_PASS_REGISTRATION
#include "compiler/common/passes.h.inc"
}  // namespace

void registerPasses() {
  static std::once_flag once;
  std::call_once(once, [] {
    registerTpuPasses();
    program::registerPasses();
    mlir::registerTransformsPasses();
  });
}

}  // namespace tpusim::compiler
