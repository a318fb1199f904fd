// Errors that point at the user's Python line, and their way through MLIR's pass manager.
#pragma once

#include <optional>

#include "compiler/common/mlir.h"
#include "isa/program.h"

namespace tpusim::compiler {

/// The innermost source line of a location.
isa::Site siteOf(mlir::Location location);
/// The innermost source line of a location, followed by the lines that called it.
std::vector<isa::Site> tracebackOf(mlir::Location location);
/// JAX's path of `jit`s and `named_scope`s to an operation, such as "jit(f)/layer0/pallas_call".
std::string scopeOf(mlir::Location location);
/// The line of an operation, such as "k.py:3". Pallas gives no line to a kernel as a whole or to
/// its pipeline, so those take the kernel's first line.
std::string placeOf(Operation* op);

template <typename T>
std::string textOf(T printable) {
  std::string text;
  llvm::raw_string_ostream(text) << printable;
  return text;
}

/// Throws an error with the line and the text of `op`.
[[noreturn]] void failAt(Operation* op, ErrorKind kind, const std::string& message,
                         const std::string& remedy = "", const std::string& code = "");
/// Refuses as the real compiler does. `message` starts with its phrase; `code` may be empty.
[[noreturn]] void refuse(Operation* op, const std::string& code, const std::string& message,
                         const std::string& remedy);
/// Warns that some versions of the real compiler refuse `op` with this phrase.
void mayRefuse(Operation* op, const std::string& phrase, const std::string& remedy);
/// Reports a gap of ours. `what` completes "tpusim does not support ... yet".
[[noreturn]] void unsupported(Operation* op, const std::string& what);
/// The same, where the gap is the whole operation.
[[noreturn]] void unsupportedOperation(Operation* op);
/// The same for an operation that we know only by name, as one around a kernel.
[[noreturn]] void unsupportedByName(const isa::Site& site, StringRef name);

/// Attaches a warning to the kernel that contains `op`, so that its reports show it. A repeated
/// warning is kept once.
void warnAt(Operation* op, const std::string& code, const std::string& message);
std::vector<Warning> warningsOf(func::FuncOp kernel);

/// Runs `action`, and turns an `Error` from it into a diagnostic, as a pass must.
mlir::LogicalResult reportingErrors(ModuleOp module, llvm::function_ref<void()> action);

/// Recovers the `Error` that `reportingErrors` put in a diagnostic. A diagnostic from MLIR itself
/// becomes an error of kind `kInput`.
Error errorOf(mlir::Diagnostic& diagnostic);

/// While it lives, keeps the first error that MLIR or `reportingErrors` emits.
class ErrorCatcher {
 public:
  explicit ErrorCatcher(mlir::MLIRContext* context);

  /// Throws the caught error. If it came from MLIR, it is blamed on the input, and its message
  /// follows `preamble`.
  [[noreturn]] void blameInput(const std::string& preamble) const;
  /// Throws the caught error. If it came from MLIR, it is reported as a gap in tpusim. Use this
  /// when the module was made by us or by JAX.
  [[noreturn]] void blameOurselves(const std::string& what_failed) const;

 private:
  std::optional<Error> raised_by_us_;
  std::optional<Error> raised_by_mlir_;
  mlir::ScopedDiagnosticHandler handler_;
};

}  // namespace tpusim::compiler
