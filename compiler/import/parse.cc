#include "compiler/import/parse.h"

#include <llvm/Support/ErrorHandling.h>
#include <llvm/Support/SaveAndRestore.h>
#include <llvm/Support/SourceMgr.h>
#include <mlir/AsmParser/AsmParser.h>
#include <mlir/Bytecode/BytecodeImplementation.h>
#include <mlir/IR/Verifier.h>
#include <mlir/Parser/Parser.h>

#include <mutex>

#include "compiler/diagnostics.h"
#include "compiler/import/module_text.h"
#include "compiler/limits.h"
#include "isa/limits.h"

namespace tpusim::compiler {
namespace {

/// The MLIR inside JAX gives the narrow float types codes of their own, which MLIR 22 does not
/// know.
mlir::LogicalResult readNewerType(mlir::DialectBytecodeReader& reader, StringRef dialect,
                                  Type& type) {
  constexpr uint64_t kFirstCode = 21;
  constexpr StringRef kTypes[] = {"tf32",       "f8E5M2",     "f8E4M3",        "f8E4M3FN",
                                  "f8E5M2FNUZ", "f8E4M3FNUZ", "f8E4M3B11FNUZ", "f8E3M4",
                                  "f4E2M1FN",   "f6E2M3FN",   "f6E3M2FN",      "f8E8M0FNU"};
  uint64_t code = 0;
  if (dialect != "builtin") return mlir::success();
  if (mlir::failed(reader.readVarInt(code))) return mlir::failure();
  if (code - kFirstCode < std::size(kTypes))
    type = mlir::parseType(kTypes[code - kFirstCode], reader.getContext());
  return mlir::success();
}

/// Likewise for the layouts of references. A map starts with its dimensions times 4, plus 0 if it
/// is the identity, which is the only one that Pallas uses.
mlir::LogicalResult readNewerAttribute(mlir::DialectBytecodeReader& reader, StringRef dialect,
                                       mlir::Attribute& attribute) {
  constexpr uint64_t kAffineMap = 23;
  constexpr uint64_t kStridedLayout = 25;
  uint64_t code = 0;
  if (dialect != "builtin") return mlir::success();
  if (mlir::failed(reader.readVarInt(code))) return mlir::failure();
  if (uint64_t head = 0; code == kAffineMap && mlir::succeeded(reader.readVarInt(head)) &&
                         head % 4 == 0 && head / 4 <= limits::kRank) {
    attribute = mlir::AffineMapAttr::get(
        mlir::AffineMap::getMultiDimIdentityMap(head / 4, reader.getContext()));
  }
  SmallVector<int64_t> strides;
  if (int64_t offset = 0; code == kStridedLayout &&
                          mlir::succeeded(reader.readSignedVarInt(offset)) &&
                          mlir::succeeded(reader.readSignedVarInts(strides)))
    attribute = mlir::StridedLayoutAttr::get(reader.getContext(), offset, strides);
  return mlir::success();
}

/// The name of what this thread is parsing, if anything.
thread_local const std::string* parsing = nullptr;

/// MLIR trusts the lengths in bytecode, and LLVM ends the process if it cannot allocate one. To
/// throw from there leaks the half-read module, which is the lesser harm.
void throwIfParsing(void* /*data*/, const char* reason, bool /*diagnoses*/) {
  if (parsing) badInput("{} is damaged: it claims a length that cannot be", *parsing);
  llvm::errs() << "LLVM ERROR: " << reason << "\n";
  std::abort();
}

mlir::OwningOpRef<ModuleOp> parseUnverified(const std::shared_ptr<llvm::SourceMgr>& sources,
                                            const std::string& name, mlir::MLIRContext* context) {
  static std::once_flag once;
  std::call_once(once, [] {
    llvm::install_fatal_error_handler(throwIfParsing);
    llvm::install_bad_alloc_error_handler(throwIfParsing);
  });
  const llvm::SaveAndRestore<const std::string*> mark(parsing, &name);
  const mlir::ParserConfig config(context, /*verifyAfterParse=*/false);
  // MLIR would read for ever the attributes of a damaged file that refer to one another in a
  // circle.
  constexpr size_t kReadsPerByte = 64;
  size_t reads_left = kReadsPerByte * sources->getMemoryBuffer(1)->getBufferSize();
  const auto counted = [&]<typename Entry>(mlir::LogicalResult (*read)(mlir::DialectBytecodeReader&,
                                                                       StringRef, Entry&)) {
    return [&, read](mlir::DialectBytecodeReader& reader, StringRef dialect, Entry& entry) {
      if (reads_left-- == 0) badInput("{} is damaged: its attributes refer to themselves", name);
      return read(reader, dialect, entry);
    };
  };
  config.getBytecodeReaderConfig().attachTypeCallback(counted(&readNewerType));
  config.getBytecodeReaderConfig().attachAttributeCallback(counted(&readNewerAttribute));
  return mlir::parseSourceFile<ModuleOp>(sources, config);
}

}  // namespace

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
  auto module = parseUnverified(sources, name, context);
  if (!module) return nullptr;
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
