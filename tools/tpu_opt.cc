// `tpu-opt`: MLIR's `mlir-opt`, with our dialects and passes.
#include <llvm/Support/MemoryBuffer.h>
#include <mlir/Tools/mlir-opt/MlirOptMain.h>

#include "compiler/common/passes.h"
#include "compiler/import/module_text.h"
#include "compiler/import/parse.h"
#include "compiler/mpmd/registration.h"
#include "compiler/program/program.h"
#include "compiler/registration.h"
#include "isa/files.h"

namespace {

/// Does what MLIR's own driver does, but reads the input in the same way as `run-kernel`.
bool run(const std::string& input, const std::string& output, mlir::DialectRegistry& registry) {
  const std::string name = input == "-" ? "<stdin>" : input;
  const std::string contents = tpusim::readText(input == "-" ? "/dev/stdin" : input);
  const std::string text = tpusim::compiler::checkedText(
      tpusim::compiler::findModules(contents, name).text, name, registry);
  auto buffer = llvm::MemoryBuffer::getMemBufferCopy(text, name);
  std::string result;
  llvm::raw_string_ostream stream(result);
  const bool succeeded = mlir::succeeded(mlir::MlirOptMain(
      stream, std::move(buffer), registry, mlir::MlirOptMainConfig::createFromCLOptions()));
  if (output == "-") {
    llvm::outs() << result;
  } else if (succeeded) {
    tpusim::writeFile(output, result);
  }
  return succeeded;
}

}  // namespace

int main(int argc, char** argv) {
  tpusim::compiler::registerPasses();
  tpusim::mpmd::registerPasses();
  mlir::DialectRegistry registry;
  tpusim::mpmd::registerDialects(registry);
  tpusim::compiler::registerDialects(registry);
  tpusim::program::registerDialect(registry);
  llvm::cl::AddExtraVersionPrinter(
      [](llvm::raw_ostream& out) { out << "tpu-opt " TPUSIM_VERSION "\n"; });
  const auto [input, output] =
      mlir::registerAndParseCLIOptions(argc, argv, "tpusim's pass driver", registry);
  // The operations of a serialized kernel belong to no registered dialect.
  if (auto* flag = llvm::cl::getRegisteredOptions().lookup("allow-unregistered-dialect");
      flag->getNumOccurrences() == 0) {
    flag->addOccurrence(0, flag->ArgStr, "true");
  }
  const auto config = mlir::MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects() || config.shouldListPasses())
    return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, input, output, registry));
  try {
    return run(input, output, registry) ? 0 : 1;
  } catch (const std::exception& error) {
    llvm::errs() << "tpu-opt: " << error.what() << "\n";
    return 1;
  }
}
