#include "compiler/import/parse.h"

#include <llvm/Support/SourceMgr.h>
#include <mlir/IR/Verifier.h>
#include <mlir/Parser/Parser.h>

#include "compiler/diagnostics.h"
#include "compiler/import/bytecode/bytecode.h"
#include "compiler/import/module_text.h"
#include "compiler/limits.h"

namespace tpusim::compiler {

mlir::OwningOpRef<ModuleOp> tryParseModule(StringRef contents, const std::string& name,
                                           mlir::MLIRContext* context) {
  const ModuleText found = findModules(contents, name);
  if (found.lines.size() > 1) {
    badInput("{} holds {} modules, the first two from lines {} and {}. Keep the one to run", name,
             found.lines.size(), found.lines[0], found.lines[1]);
  }
  // Bytecode may point into its buffer for as long as the source manager is shared.
  const auto sources = std::make_shared<llvm::SourceMgr>();
  sources->AddNewSourceBuffer(llvm::MemoryBuffer::getMemBufferCopy(found.text, name),
                              llvm::SMLoc());
  const mlir::ParserConfig config(context, /*verifyAfterParse=*/false);
  // Not of `contents`, which may have had a byte-order mark.
  const bool is_bytecode = isBytecode(found.text);
  if (is_bytecode) {
    bytecode::checkStructure(found.text, name);
    bytecode::addBuiltinReaders(config);
  }
  auto module = mlir::parseSourceFile<ModuleOp>(sources, config);
  if (!module) return nullptr;
  if (is_bytecode) bytecode::restoreDefaults(*module);
  checkLimits(*module, name);
  if (mlir::failed(mlir::verify(*module))) return nullptr;
  return module;
}

mlir::OwningOpRef<ModuleOp> parseModule(StringRef contents, const std::string& name,
                                        mlir::MLIRContext* context) {
  const ErrorCatcher errors(context);
  auto module = tryParseModule(contents, name, context);
  if (!module) errors.rethrow(fmt::format("{} is not valid MLIR, or is cut short", name));
  return module;
}

}  // namespace tpusim::compiler
