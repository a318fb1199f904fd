// Errors that point at the user's Python line, and their way through MLIR's pass manager.
#pragma once

#include <optional>

#include "compiler/common/mlir.h"
#include "isa/program.h"

namespace tpusim::compiler {

/// The innermost source line of a location.
isa::Site siteOf(mlir::Location location);
/// That line, and then the lines that called it.
std::vector<isa::Site> tracebackOf(mlir::Location location);
/// JAX's path of `jit`s and `named_scope`s to an operation, such as "jit(f)/layer0/pallas_call".
std::string scopeOf(mlir::Location location);
/// Such as "k.py:3". Pallas gives no line to a kernel as a whole or to its pipeline, so those take
/// the kernel's first.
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

/// Leaves a warning on the kernel that holds `op`, once, for its reports.
void warnAt(Operation* op, const std::string& code, const std::string& message);
std::vector<Warning> warningsOf(func::FuncOp kernel);

/// Runs `action`, and turns an `Error` from it into a diagnostic, as a pass must.
mlir::LogicalResult reportingErrors(ModuleOp module, llvm::function_ref<void()> action);

/// The error that `reportingErrors` put in a diagnostic, or else MLIR's own as one of the input's.
Error errorOf(mlir::Diagnostic& diagnostic);

/// While it lives, keeps the first error that MLIR or `reportingErrors` emits.
class ErrorCatcher {
 public:
  explicit ErrorCatcher(mlir::MLIRContext* context);

  /// Throws that error. One from MLIR is the input's fault, and its message follows `preamble`.
  [[noreturn]] void blameInput(const std::string& preamble) const;
  /// The same, where one from MLIR is about something that we or JAX made, and so is a gap of ours.
  [[noreturn]] void blameOurselves(const std::string& what_failed) const;

 private:
  std::optional<Error> raised_by_us_;
  std::optional<Error> raised_by_mlir_;
  mlir::ScopedDiagnosticHandler handler_;
};

}  // namespace tpusim::compiler
