#include "compiler/import/parse.h"

#include <llvm/Support/SourceMgr.h>
#include <mlir/IR/Verifier.h>
#include <mlir/Parser/Parser.h>

#include "compiler/common/diagnostics.h"
#include "compiler/common/limits.h"
#include "compiler/import/child_process.h"
#include "compiler/import/module_text.h"
#include "compiler/import/newer_bytecode.h"

namespace tpusim::compiler {
namespace {

/// A module that JAX has just made is valid, so a failure to read it is a gap in tpusim.
constexpr const char* kOurGap = "tpusim cannot read this kernel yet";

/// MLIR's parser fails at an operation whose syntax it does not know, even in valid text. This
/// looks at the word that the parser's error points to, and returns it if it is the name of such an
/// operation.
std::optional<isa::Site> unknownOperationAt(mlir::Location location, llvm::SourceMgr& sources) {
  const auto place = dyn_cast<mlir::FileLineColLoc>(location);
  if (!place) return std::nullopt;
  const unsigned buffer = sources.getMainFileID();
  const StringRef text = sources.getMemoryBuffer(buffer)->getBuffer();
  const llvm::SMLoc word =
      sources.FindLocForLineAndColumn(buffer, place.getLine(), place.getColumn());
  if (!word.isValid() || isBytecode(text)) return std::nullopt;
  const size_t offset = word.getPointer() - text.data();
  const StringRef before = text.take_front(offset).rtrim(" \t");
  const StringRef name = text.drop_front(offset).take_while(
      [](char c) { return llvm::isAlnum(c) || c == '_' || c == '.'; });
  const bool starts_operation = before.empty() || StringRef("\n=").contains(before.back());
  if (!starts_operation || !name.contains('.') || !llvm::isAlpha(name.front()) ||
      mlir::RegisteredOperationName::lookup(name, location.getContext()))
    return std::nullopt;
  return isa::Site{place.getFilename().str(), static_cast<int>(place.getLine()), name.str()};
}

ParsedModule read(StringRef contents, const std::string& name, mlir::MLIRContext* context) {
  // Bytecode may point into its buffer for as long as the source manager is shared.
  const auto sources = std::make_shared<llvm::SourceMgr>();
  sources->AddNewSourceBuffer(llvm::MemoryBuffer::getMemBufferCopy(contents, name), llvm::SMLoc());
  const mlir::ParserConfig config(context, /*verifyAfterParse=*/false);
  addNewerBytecodeReaders(config);
  ParsedModule parsed;
  {
    const mlir::ScopedDiagnosticHandler watcher(context, [&](mlir::Diagnostic& diagnostic) {
      if (!parsed.unknown_operation)
        parsed.unknown_operation = unknownOperationAt(diagnostic.getLocation(), *sources);
      return mlir::failure();  // The caller's handler hears of it too.
    });
    parsed.module = mlir::parseSourceFile<ModuleOp>(sources, config);
  }
  if (!parsed.module) return parsed;
  checkLimits(*parsed.module, name);
  if (mlir::failed(mlir::verify(*parsed.module))) return {};
  return parsed;
}

/// Gives a clear error for two kinds of file that JAX saves, and that are easily mistaken for
/// StableHLO text.
void refuseLookalikes(StringRef contents, const std::string& name) {
  if (contents.ltrim().starts_with("HloModule")) {
    badInput("{} is HLO, and tpusim reads StableHLO. Save `lower(...).as_text()`, with no argument",
             name);
  }
  // In bytecode, the name of the producer follows the version.
  if (isBytecode(contents) && contents.substr(5).starts_with("StableHLO_v")) {
    badInput(
        "{} is the serialized form of an exported function. Save the text of its `mlir_module()`",
        name);
  }
}

}  // namespace

std::string checkedText(std::string contents, const std::string& name,
                        const mlir::DialectRegistry& registry) {
  refuseLookalikes(contents, name);
  const bool is_bytecode = isBytecode(contents);
  const std::string damaged =
      is_bytecode
          ? fmt::format("{} is damaged or cut short, or else from a newer JAX than tpusim reads",
                        name)
          : fmt::format("{} is not valid MLIR, or is cut short", name);
  const std::optional<std::string> converted = inChildProcess(contents.size(), [&] {
    // The child needs its own context, because the caller's may use threads, and those do not
    // survive a fork.
    auto* context = new mlir::MLIRContext(registry, mlir::MLIRContext::Threading::DISABLED);
    context->allowUnregisteredDialects();
    const ErrorCatcher errors(context);
    ModuleOp module = read(contents, name, context).module.release();  // The process ends with it.
    std::string text;
    if (!is_bytecode) return text;  // The caller will hear MLIR's complaints itself.
    if (!module) errors.blameInput(damaged);
    llvm::raw_string_ostream stream(text);
    module.print(stream, mlir::OpPrintingFlags().enableDebugInfo().printGenericOpForm());
    return text;
  });
  if (!converted)
    badInput("{}: MLIR's reader crashed on it, or ran out of time or memory", damaged);
  if (!is_bytecode) return contents;
  // Text from damaged bytecode may contain anything, so it is checked as text too.
  return checkedText(findModules(*converted, name).text, name, registry);
}

ParsedModule tryParseModule(StringRef contents, const std::string& name, mlir::MLIRContext* context,
                            Provenance provenance) {
  ModuleText found = findModules(contents, name);
  if (found.lines.size() > 1) {
    badInput("{} holds {} modules, the first two from lines {} and {}. Keep the one to run", name,
             found.lines.size(), found.lines[0], found.lines[1]);
  }
  if (provenance == Provenance::kFile)
    found.text = checkedText(std::move(found.text), name, context->getDialectRegistry());
  return read(found.text, name, context);
}

mlir::OwningOpRef<ModuleOp> parseModule(StringRef contents, const std::string& name,
                                        mlir::MLIRContext* context, Provenance provenance) {
  const ErrorCatcher errors(context);
  auto [module, unknown] = tryParseModule(contents, name, context, provenance);
  if (module) return std::move(module);
  if (unknown) unsupportedByName(*unknown, unknown->what);
  if (provenance == Provenance::kThisProcess) errors.blameOurselves(kOurGap);
  errors.blameInput(fmt::format("{} is not valid MLIR, or is cut short", name));
}

void verifyKernel(ModuleOp mosaic, Provenance provenance) {
  const ErrorCatcher errors(mosaic.getContext());
  if (mlir::succeeded(mlir::verify(mosaic))) return;
  if (provenance == Provenance::kThisProcess) errors.blameOurselves(kOurGap);
  errors.blameInput("the kernel is not valid Mosaic, or else from a newer JAX than tpusim reads");
}

}  // namespace tpusim::compiler
