#include "compiler/common/diagnostics.h"

namespace tpusim::compiler {
namespace {

constexpr size_t kLongestQuote = 300;
/// MLIR's messages are cut to this length, because they may quote a whole attribute, and that can
/// be a kernel.
constexpr size_t kLongestComplaint = 1500;

std::string gapMessage(const std::string& what) {
  return fmt::format(
      "tpusim does not support {} yet. This is a gap in the simulator, and says "
      "nothing about a real TPU.",
      what);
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

/// Pallas lowers equal operations once, and inlines the result at each use. The location of such an
/// operation has two tracebacks, of which this returns the second:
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

std::vector<isa::Site> tracebackOf(mlir::Location location) {
  std::vector<isa::Site> lines;
  ownTracebackOf(location)->walk([&](mlir::Location part) {
    if (const auto line = dyn_cast<mlir::FileLineColRange>(part))
      lines.push_back({line.getFilename().str(), static_cast<int>(line.getStartLine())});
    return mlir::WalkResult::advance();
  });
  return lines;
}

std::string scopeOf(mlir::Location location) {
  auto name = dyn_cast<mlir::NameLoc>(location);
  if (name && name.getName().getValue().ends_with(":"))
    name = dyn_cast<mlir::NameLoc>(name.getChildLoc());
  return name ? name.getName().str() : "";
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

void failAt(Operation* op, ErrorKind kind, const std::string& message, const std::string& remedy,
            const std::string& code) {
  throw Error({.kind = kind,
               .message = message,
               .code = code,
               .remedy = remedy,
               .location = placeOf(op),
               .operation = summaryOf(op)});
}

void refuse(Operation* op, const std::string& code, const std::string& message,
            const std::string& remedy) {
  failAt(op, ErrorKind::kRefusal,
         fmt::format("{}Mosaic failed to compile TPU kernel: {}", code.empty() ? "" : code + ": ",
                     message),
         remedy, code);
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

void unsupportedByName(const isa::Site& site, StringRef name) {
  throw Error({.kind = ErrorKind::kUnsupported,
               .message = gapMessage(fmt::format("`{}`", name.str())),
               .location = site.location(),
               .operation = name.str()});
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
    diagnostic.getUnderlyingDiagnostic()->getMetadata().emplace_back(
        mlir::StringAttr::get(module.getContext(), error.serialize()).getValue());
    return diagnostic;
  }
}

Error errorOf(mlir::Diagnostic& diagnostic) {
  if (!diagnostic.getMetadata().empty())
    return Error::deserialize(diagnostic.getMetadata().front().getAsString());
  const Error error({ErrorKind::kInput, diagnostic.str().substr(0, kLongestComplaint)});
  const isa::Site site = siteOf(diagnostic.getLocation());
  return site.line > 0 ? error.within(site.location()) : error;
}

ErrorCatcher::ErrorCatcher(mlir::MLIRContext* context)
    : handler_(context, [this](mlir::Diagnostic& diagnostic) {
        const bool is_first = !raised_by_us_ && !raised_by_mlir_;
        if (diagnostic.getSeverity() != mlir::DiagnosticSeverity::Error || !is_first) return;
        const bool is_ours = !diagnostic.getMetadata().empty();
        (is_ours ? raised_by_us_ : raised_by_mlir_) = errorOf(diagnostic);
      }) {}

void ErrorCatcher::blameInput(const std::string& preamble) const {
  if (raised_by_us_) throw Error(*raised_by_us_);
  if (raised_by_mlir_) throw raised_by_mlir_->prefixed(preamble);
  badInput("{}", preamble);
}

void ErrorCatcher::blameOurselves(const std::string& what_failed) const {
  if (raised_by_us_) throw Error(*raised_by_us_);
  throw raised_by_mlir_.value_or(Error({ErrorKind::kInput, "MLIR gave none"}))
      .asOurGap(what_failed);
}

}  // namespace tpusim::compiler
