// `tpu-opt`: MLIR's `mlir-opt`, with our dialects and passes.
#include <mlir/Tools/mlir-opt/MlirOptMain.h>

#include "compiler/mpmd/registration.h"
#include "compiler/passes.h"

int main(int argc, char** argv) {
  tpusim::compiler::registerPasses();
  tpusim::mpmd::registerPasses();
  mlir::DialectRegistry registry;
  tpusim::mpmd::registerDialects(registry);
  tpusim::compiler::registerDialects(registry);
  const auto [input, output] =
      mlir::registerAndParseCLIOptions(argc, argv, "tpusim's pass driver", registry);
  // The operations of a serialized kernel belong to no registered dialect.
  if (auto* flag = llvm::cl::getRegisteredOptions().lookup("allow-unregistered-dialect");
      flag->getNumOccurrences() == 0) {
    flag->addOccurrence(0, flag->ArgStr, "true");
  }
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, input, output, registry));
}
