// The elementwise operations of StableHLO and CHLO. They share one parser, printer and verifier,
// which spares the build sixty classes.
#include <llvm/ADT/StringExtras.h>
#include <mlir/IR/DialectImplementation.h>

#include "compiler/dialect/list_syntax.h"
#include "compiler/dialect/stablehlo.h"

MLIR_DEFINE_EXPLICIT_TYPE_ID(tpusim::stablehlo::ChloDialect)

namespace tpusim::stablehlo {
namespace {

using mlir::OpAsmParser;

struct Family {
  llvm::StringLiteral dialect;
  unsigned operands;
  /// Whether the operands and the result all have one type.
  bool is_uniform;
  llvm::StringLiteral names;
};

constexpr Family kFamilies[] = {
    {"stablehlo", 1, true,
     "abs cbrt ceil cosine count_leading_zeros exp2 exponential exponential_minus_one floor log "
     "log2 log_plus_one logistic negate not popcnt round_nearest_afz round_nearest_even rsqrt sign "
     "sine "
     "sqrt tan tanh"},
    {"stablehlo", 1, false, "bitcast_convert convert is_finite"},
    {"stablehlo", 2, true,
     "add and atan2 divide maximum minimum multiply or power remainder shift_left "
     "shift_right_arithmetic shift_right_logical subtract xor"},
    {"stablehlo", 3, false, "clamp select"},
    {"chlo", 1, true,
     "acos acosh asin asinh atan atanh cosh digamma erf erf_inv erfc lgamma sinh square tan"},
    {"chlo", 2, true, "next_after"},
};

/// Reads `T`, `P, T` for a select, `T -> T` as CHLO has it, or a function type.
mlir::ParseResult parse(OpAsmParser& parser, mlir::OperationState& state) {
  llvm::SmallVector<OpAsmParser::UnresolvedOperand> operands;
  llvm::SmallVector<mlir::Type> types;
  if (parser.parseOperandList(operands) || parser.parseOptionalAttrDict(state.attributes) ||
      parser.parseColonTypeList(types))
    return mlir::failure();
  mlir::Type result = types.back();
  if (const auto function = llvm::dyn_cast<mlir::FunctionType>(result)) {
    types.assign(function.getInputs().begin(), function.getInputs().end());
    state.addTypes(function.getResults());
  } else {
    types.resize(operands.size(), result);
    if (mlir::succeeded(parser.parseOptionalArrow()) && parser.parseType(result))
      return mlir::failure();
    state.addTypes(result);
  }
  return parser.resolveOperands(operands, types, parser.getNameLoc(), state.operands);
}

bool hasOneType(mlir::Operation* op) {
  return llvm::count(op->getOperandTypes(), op->getResult(0).getType()) == op->getNumOperands();
}

void print(mlir::Operation* op, mlir::OpAsmPrinter& printer, llvm::StringRef /*default_dialect*/) {
  printer << op->getName().getStringRef() << ' ' << op->getOperands();
  printer.printOptionalAttrDict(op->getAttrs());
  printer << " : ";
  if (!hasOneType(op)) return printer.printFunctionalType(op);
  if (llvm::isa<ChloDialect>(op->getDialect())) printer << op->getOperandTypes() << " -> ";
  printer << op->getResultTypes();
}

mlir::LogicalResult verify(mlir::Operation* op, const Family& family) {
  if (op->getNumOperands() != family.operands || op->getNumResults() != 1 || op->getNumRegions())
    return op->emitOpError("takes ") << family.operands << " operands and has one result";
  if (family.is_uniform && !hasOneType(op))
    return op->emitOpError("needs one type for its operands and its result");
  const auto result = llvm::dyn_cast<mlir::RankedTensorType>(op->getResult(0).getType());
  const bool may_change_shape = op->getName().stripDialect() == "bitcast_convert";
  for (const mlir::Type type : op->getOperandTypes()) {
    const auto tensor = llvm::dyn_cast<mlir::RankedTensorType>(type);
    if (!result || !tensor) return op->emitOpError("works on ranked tensors");
    const bool is_allowed_scalar = family.operands == 3 && tensor.getRank() == 0;
    if (tensor.getShape() != result.getShape() && !is_allowed_scalar && !may_change_shape)
      return op->emitOpError("needs one shape for its operands and its result");
  }
  return mlir::success();
}

// (%x, k = 2) : tensor<4xf32> -> (tensor<2xf32>, tensor<2xi32>)
mlir::ParseResult parseTopK(OpAsmParser& parser, mlir::OperationState& state) {
  OpAsmParser::UnresolvedOperand operand;
  mlir::Type type;
  int64_t k = 0;
  if (parser.parseLParen() || parser.parseOperand(operand) || parser.parseComma() ||
      parser.parseKeyword("k") || parser.parseEqual() || parser.parseInteger(k))
    return mlir::failure();
  state.addAttribute("k", parser.getBuilder().getI64IntegerAttr(k));
  // Our sort is always stable, so it does not matter whether that is asked for.
  llvm::StringRef is_stable;
  if (!parser.parseOptionalComma() &&
      (parser.parseKeyword("is_stable") || parser.parseEqual() || parser.parseKeyword(&is_stable)))
    return mlir::failure();
  return mlir::failure(parser.parseRParen() || parser.parseOptionalAttrDict(state.attributes) ||
                       parser.parseColonType(type) || parser.parseArrowTypeList(state.types) ||
                       parser.resolveOperand(operand, type, state.operands));
}

struct NoEffects : mlir::MemoryEffectOpInterface::FallbackModel<NoEffects> {
  void getEffects(mlir::Operation* /*op*/,
                  llvm::SmallVectorImpl<mlir::MemoryEffects::EffectInstance>& /*effects*/) const {}
};

/// Whether an operation comes from this file's table. Those from stablehlo.td all have a certain
/// trait, and these do not.
bool isInTable(mlir::OperationName name) {
  return llvm::isa_and_present<StablehloDialect, ChloDialect>(name.getDialect()) &&
         name.isRegistered() && !name.hasTrait<mlir::OpTrait::OpInvariants>();
}

/// MLIR asks the dialect for the interfaces of an operation that has no class.
void* interfaceOf(mlir::TypeID interface, mlir::OperationName name) {
  static NoEffects none;
  return interface == mlir::TypeID::get<mlir::MemoryEffectOpInterface>() && isInTable(name)
             ? &none
             : nullptr;
}

}  // namespace

bool isElementwise(mlir::Operation* op) { return isInTable(op->getName()); }

void addElementwiseOperations(mlir::ExtensibleDialect& dialect) {
  for (const Family& family : kFamilies) {
    if (family.dialect != dialect.getNamespace()) continue;
    for (const llvm::StringRef name : llvm::split(family.names, ' ')) {
      dialect.registerDynamicOp(mlir::DynamicOpDefinition::get(
          name, &dialect, [&family](mlir::Operation* op) { return verify(op, family); },
          [](mlir::Operation*) { return mlir::success(); }, parse, print));
    }
  }
}

void* StablehloDialect::getRegisteredInterfaceForOp(mlir::TypeID interface,
                                                    mlir::OperationName name) {
  return interfaceOf(interface, name);
}

ChloDialect::ChloDialect(mlir::MLIRContext* context)
    : ExtensibleDialect(getDialectNamespace(), context, mlir::TypeID::get<ChloDialect>()) {
  addElementwiseOperations(*this);
  context->getOrLoadDialect<StablehloDialect>();
  allowUnknownOperations();
}

std::optional<mlir::Dialect::ParseOpHook> ChloDialect::getParseOperationHook(
    llvm::StringRef name) const {
  return name == "chlo.top_k" ? std::optional<ParseOpHook>(parseTopK) : std::nullopt;
}

mlir::Attribute ChloDialect::parseAttribute(mlir::DialectAsmParser& parser,
                                            mlir::Type /*type*/) const {
  if (!parser.parseOptionalKeyword("precision")) return PrecisionAttr::parse(parser, {});
  mlir::NamedAttrList lists;
  const auto parseOne = [&]() -> mlir::ParseResult {
    llvm::StringRef name;
    llvm::SmallVector<int64_t> axes;
    if (parser.parseKeyword(&name) || parser.parseEqual() || parseList(parser, axes))
      return mlir::failure();
    lists.set(name, parser.getBuilder().getDenseI64ArrayAttr(axes));
    return mlir::success();
  };
  if (parser.parseKeyword("ragged_dot") ||
      parser.parseCommaSeparatedList(OpAsmParser::Delimiter::LessGreater, parseOne))
    return {};
  return lists.getDictionary(getContext());
}

void* ChloDialect::getRegisteredInterfaceForOp(mlir::TypeID interface, mlir::OperationName name) {
  return interfaceOf(interface, name);
}

}  // namespace tpusim::stablehlo
