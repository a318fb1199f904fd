#include "compiler/diagnostics.h"

namespace tpusim::compiler {
namespace {

constexpr size_t kLongestQuote = 300;

std::string gapMessage(const std::string& what) {
  return fmt::format(
      "tpusim does not support {} yet. This is a gap in the simulator, and says "
      "nothing about a real TPU.",
      what);
}

Error unknownOperation(const isa::Site& site, StringRef name) {
  constexpr const char* kRemedy =
      "\n  A saved module may hold only kernels and calls. Save the pallas_call by itself, or run "
      "the "
      "whole function from Python with tpusim.device.";
  return {ErrorKind::kUnsupported,
          fmt::format("{}\n  at {}{}", gapMessage(fmt::format("`{}`", name.str())), site.location(),
                      name.starts_with("tpu.") ? "" : kRemedy)};
}

/// An operation's name and types, which fit on a line whatever its regions and attributes hold.
std::string summaryOf(Operation* op) {
  std::string text = op->getName().getStringRef().str();
  if (op->getNumOperands() + op->getNumResults() > 0) {
    text += " : " + textOf(mlir::FunctionType::get(op->getContext(), op->getOperandTypes(),
                                                   op->getResultTypes()));
  }
  return text.size() > kLongestQuote ? text.substr(0, kLongestQuote) + "..." : text;
}

/// Pallas lowers equal operations once, and inlines that for each. Such a location is
///
///     "exp:"("exp/exp"(callsite(<traceback of the first> at <traceback of this one>)))
///
/// Control flow and whole kernels are lowered in place, and have a plain traceback.
mlir::Location ownTracebackOf(mlir::Location location) {
  constexpr StringRef kLoweredInPlace[] = {
      "while:", "scan:", "cond:", "run_scoped:", "pallas_call:", "mpmd_map:"};
  const auto primitive = dyn_cast<mlir::NameLoc>(location);
  const auto scope = primitive ? dyn_cast<mlir::NameLoc>(primitive.getChildLoc()) : nullptr;
  const auto call = scope ? dyn_cast<mlir::CallSiteLoc>(scope.getChildLoc()) : nullptr;
  if (!call || llvm::is_contained(kLoweredInPlace, primitive.getName().getValue())) return location;
  const StringRef path = scope.getName();
  return path.empty() || path.contains('/') ? call.getCaller() : location;
}

}  // namespace

isa::Site siteOf(mlir::Location location) {
  // The search goes through a call site's callee before its caller.
  const auto line = ownTracebackOf(location)->findInstanceOf<mlir::FileLineColRange>();
  if (!line) return {};
  return {line.getFilename().str(), static_cast<int>(line.getStartLine())};
}

std::string placeOf(Operation* op) {
  isa::Site site = siteOf(op->getLoc());
  Operation* kernel = llvm::isa<func::FuncOp>(op) ? op : op->getParentOfType<func::FuncOp>();
  if (site.line > 0 || !kernel) return site.location();
  kernel->walk([&](tpu::BodyOp body) {
    body.walk([&](Operation* inner) {
      if (site.line <= 0) site = siteOf(inner->getLoc());
    });
  });
  return site.location();
}

void failAt(Operation* op, ErrorKind kind, const std::string& message, const std::string& code) {
  throw Error(kind,
              fmt::format("{}\n  at {}\n  The MLIR operation involved: {}", message, placeOf(op),
                          summaryOf(op)),
              code);
}

void refuse(Operation* op, const std::string& code, const std::string& message) {
  failAt(op, ErrorKind::kRefusal,
         fmt::format("{}Mosaic failed to compile TPU kernel: {}", code.empty() ? "" : code + ": ",
                     message),
         code);
}

void mayRefuse(Operation* op, const std::string& phrase, const std::string& remedy) {
  warnAt(op, kMayRefuse,
         fmt::format("some versions of the real compiler refuse this, with \"{}\". {}", phrase,
                     remedy));
}

void unsupported(Operation* op, const std::string& what) {
  failAt(op, ErrorKind::kUnsupported, gapMessage(what));
}

void unsupportedOperation(Operation* op) {
  unsupported(op, fmt::format("`{}`", op->getName().getStringRef().str()));
}

void unsupportedOnHost(const isa::Site& site, StringRef name) {
  throw unknownOperation(site, name);
}

void warnAt(Operation* op, const std::string& code, const std::string& message) {
  Operation* kernel = llvm::isa<func::FuncOp>(op) ? op : op->getParentOfType<func::FuncOp>();
  mlir::Builder builder(op->getContext());
  llvm::SetVector<mlir::Attribute> warnings;
  if (const auto old = kernel->getAttrOfType<mlir::ArrayAttr>(tpu::kWarningsAttr))
    warnings.insert_range(old);
  warnings.insert(builder.getStrArrayAttr({code, message, placeOf(op)}));
  kernel->setAttr(tpu::kWarningsAttr, builder.getArrayAttr(warnings.getArrayRef()));
}

std::vector<Warning> warningsOf(func::FuncOp kernel) {
  std::vector<Warning> warnings;
  const auto all = kernel->getAttrOfType<mlir::ArrayAttr>(tpu::kWarningsAttr);
  for (const mlir::Attribute each : all ? all.getValue() : ArrayRef<mlir::Attribute>()) {
    const auto parts = dyn_cast<mlir::ArrayAttr>(each);
    if (!parts || parts.size() != 3 || !llvm::all_of(parts, llvm::IsaPred<mlir::StringAttr>)) {
      failAt(kernel, ErrorKind::kInput,
             "each of tpu.warnings must be a code, a message and a location");
    }
    const auto part = [&](unsigned i) { return cast<mlir::StringAttr>(parts[i]).str(); };
    warnings.push_back({part(0), part(1), part(2)});
  }
  return warnings;
}

mlir::LogicalResult reportingErrors(ModuleOp module, llvm::function_ref<void()> action) {
  try {
    action();
    return mlir::success();
  } catch (const Error& error) {
    mlir::InFlightDiagnostic diagnostic = mlir::emitError(module.getLoc());
    diagnostic << mlir::StringAttr::get(module.getContext(), error.what()).getValue();
    auto& metadata = diagnostic.getUnderlyingDiagnostic()->getMetadata();
    metadata.emplace_back(static_cast<int64_t>(error.kind()));
    metadata.emplace_back(mlir::StringAttr::get(module.getContext(), error.code()).getValue());
    return diagnostic;
  }
}

ErrorCatcher::ErrorCatcher(mlir::MLIRContext* context)
    : handler_(context, [this](mlir::Diagnostic& diagnostic) {
        if (diagnostic.getSeverity() != mlir::DiagnosticSeverity::Error || ours_ ||
            !theirs_.empty())
          return;
        const auto& metadata = diagnostic.getMetadata();
        const isa::Site site = siteOf(diagnostic.getLocation());
        const std::string message = diagnostic.str();
        // The parser has no other way to tell that the text is sound, but names an operation we
        // lack.
        constexpr StringRef kUnknown = "custom op '";
        const StringRef name = StringRef(message).split(kUnknown).second.split('\'').first;
        if (metadata.size() == 2) {
          ours_.emplace(static_cast<ErrorKind>(metadata[0].getAsInteger()), message,
                        metadata[1].getAsString().str());
        } else if (name.contains('.') && (StringRef(message).contains("is unknown") ||
                                          StringRef(message).contains("not found"))) {
          ours_ = unknownOperation(site, name);
        } else {
          theirs_ = site.line > 0 ? fmt::format("{}: {}", site.location(), message) : message;
        }
      }) {}

void ErrorCatcher::rethrow(const std::string& preamble, ErrorKind kind) const {
  if (ours_) throw Error(*ours_);
  fail(kind, "{}: {}", preamble, theirs_.substr(0, 4 * kLongestQuote));
}

}  // namespace tpusim::compiler
