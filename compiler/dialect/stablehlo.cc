// The `stablehlo` dialect, and the parsers and printers of its operations. The comment above each
// parser shows the text that it reads.
#include "compiler/dialect/stablehlo.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/DialectImplementation.h>

#include "compiler/dialect/convolution_syntax.h"
#include "compiler/dialect/list_syntax.h"

namespace tpusim::stablehlo {
namespace {

using llvm::SmallVector;
using mlir::Attribute;  // NOLINT(misc-unused-using-decls): generated code needs it.
using mlir::DenseI64ArrayAttr;
using mlir::failure;
using mlir::OpAsmParser;
using mlir::OpAsmPrinter;
using mlir::Operation;
using mlir::ParseResult;
using mlir::success;
using Delimiter = mlir::AsmParser::Delimiter;
using Operands = llvm::SmallVectorImpl<OpAsmParser::UnresolvedOperand>;

mlir::FailureOr<SmallVector<int64_t>> parseAxes(mlir::AsmParser& parser) {
  SmallVector<int64_t> axes;
  if (parseList(parser, axes)) return failure();
  return axes;
}

// %a, %b,
ParseResult parseCommaTerminated(OpAsmParser& parser, Operands& operands) {
  for (OpAsmParser::UnresolvedOperand operand;;) {
    const mlir::OptionalParseResult found = parser.parseOptionalOperand(operand);
    if (!found.has_value()) return success();
    if (*found || parser.parseComma()) return failure();
    operands.push_back(operand);
  }
}

void printCommaTerminated(OpAsmPrinter& printer, Operation* /*op*/, mlir::OperandRange operands) {
  if (!operands.empty()) printer << operands << ',';
}

ParseResult parsePairwise(OpAsmParser& parser, llvm::SmallVectorImpl<mlir::Type>& inputs,
                          llvm::SmallVectorImpl<mlir::Type>& outputs) {
  if (parser.parseTypeList(inputs)) return failure();
  outputs = inputs;
  return success();
}

void printPairwise(OpAsmPrinter& printer, Operation* /*op*/, mlir::TypeRange inputs,
                   mlir::TypeRange /*outputs*/) {
  llvm::interleaveComma(inputs, printer);
}

// e8m7
ParseResult parseFloatFormat(OpAsmParser& parser, mlir::IntegerAttr& exponent,
                             mlir::IntegerAttr& mantissa) {
  llvm::StringRef word;
  int32_t exponent_bits = 0;
  int32_t mantissa_bits = 0;
  if (parser.parseKeyword(&word)) return failure();
  if (!word.consume_front("e") || word.consumeInteger(10, exponent_bits) ||
      !word.consume_front("m") || word.getAsInteger(10, mantissa_bits))
    return parser.emitError(parser.getNameLoc(), "expected a format such as e8m7");
  exponent = parser.getBuilder().getI32IntegerAttr(exponent_bits);
  mantissa = parser.getBuilder().getI32IntegerAttr(mantissa_bits);
  return success();
}

void printFloatFormat(OpAsmPrinter& printer, Operation* /*op*/, mlir::IntegerAttr exponent,
                      mlir::IntegerAttr mantissa) {
  printer << 'e' << exponent.getInt() << 'm' << mantissa.getInt();
}

// [0:8, 1:16:2]
ParseResult parseRanges(OpAsmParser& parser, DenseI64ArrayAttr& starts, DenseI64ArrayAttr& limits,
                        DenseI64ArrayAttr& strides) {
  SmallVector<int64_t> start;
  SmallVector<int64_t> limit;
  SmallVector<int64_t> stride;
  const ParseResult parsed = parser.parseCommaSeparatedList(Delimiter::Square, [&] {
    stride.push_back(1);
    return failure(parser.parseInteger(start.emplace_back()) || parser.parseColon() ||
                   parser.parseInteger(limit.emplace_back()) ||
                   (!parser.parseOptionalColon() && parser.parseInteger(stride.back())));
  });
  starts = parser.getBuilder().getDenseI64ArrayAttr(start);
  limits = parser.getBuilder().getDenseI64ArrayAttr(limit);
  strides = parser.getBuilder().getDenseI64ArrayAttr(stride);
  return parsed;
}

void printRanges(OpAsmPrinter& printer, Operation* /*op*/, DenseI64ArrayAttr starts,
                 DenseI64ArrayAttr limits, DenseI64ArrayAttr strides) {
  printer << '[';
  llvm::interleaveComma(llvm::seq(starts.size()), printer, [&](int64_t axis) {
    printer << starts[axis] << ':' << limits[axis];
    if (strides[axis] != 1) printer << ':' << strides[axis];
  });
  printer << ']';
}

// batching_dims = [0] x [0], contracting_dims = [2] x [1]
ParseResult parseDotAxes(OpAsmParser& parser, DotAxesAttr& axes) {
  std::array<SmallVector<int64_t>, 4> lists;
  const auto parsePair = [&](size_t first) {
    return parser.parseEqual() || parseList(parser, lists[first]) || parser.parseKeyword("x") ||
           parseList(parser, lists[first + 1]);
  };
  if (!parser.parseOptionalKeyword("batching_dims") && (parsePair(0) || parser.parseComma()))
    return failure();
  if (parser.parseKeyword("contracting_dims") || parsePair(2)) return failure();
  axes = DotAxesAttr::get(parser.getContext(), lists[0], lists[1], lists[2], lists[3]);
  return success();
}

void printDotAxes(OpAsmPrinter& printer, Operation* /*op*/, DotAxesAttr axes) {
  if (!axes.getLhsBatchingDimensions().empty()) {
    printList(printer << "batching_dims = ", axes.getLhsBatchingDimensions());
    printList(printer << " x ", axes.getRhsBatchingDimensions());
    printer << ", ";
  }
  printList(printer << "contracting_dims = ", axes.getLhsContractingDimensions());
  printList(printer << " x ", axes.getRhsContractingDimensions());
}

// , precision = [DEFAULT, HIGH], algorithm = <...>
ParseResult parsePrecision(OpAsmParser& parser, mlir::ArrayAttr& precisions,
                           DotAlgorithmAttr& algorithm) {
  while (!parser.parseOptionalComma()) {
    if (!parser.parseOptionalKeyword("algorithm"))
      return failure(parser.parseEqual() || parser.parseCustomAttributeWithFallback(algorithm));
    SmallVector<mlir::Attribute> list;
    const auto parseOne = [&] {
      return success(list.emplace_back(PrecisionAttr::parse(parser, {})) != nullptr);
    };
    if (parser.parseKeyword("precision") || parser.parseEqual() ||
        parser.parseCommaSeparatedList(Delimiter::Square, parseOne))
      return failure();
    precisions = parser.getBuilder().getArrayAttr(list);
  }
  return success();
}

void printPrecision(OpAsmPrinter& printer, Operation* /*op*/, mlir::ArrayAttr precisions,
                    DotAlgorithmAttr algorithm) {
  if (precisions) {
    printer << ", precision = [";
    llvm::interleaveComma(precisions.getAsRange<PrecisionAttr>(), printer,
                          [&](PrecisionAttr each) { printer << stringifyEnum(each.getValue()); });
    printer << ']';
  }
  if (algorithm) (printer << ", algorithm = ").printStrippedAttrOrType(algorithm);
}

/// Fills the region of a reduction that is written with `applies`.
void buildCombiner(mlir::Region& body, llvm::StringRef name, mlir::Type scalar,
                   mlir::Location location) {
  mlir::OpBuilder builder(location.getContext());
  mlir::Block* block = builder.createBlock(&body, {}, {scalar, scalar}, {location, location});
  Operation* combiner =
      builder.create(location, builder.getStringAttr(name), block->getArguments(), scalar);
  ReturnOp::create(builder, location, combiner->getResults());
}

}  // namespace
}  // namespace tpusim::stablehlo

#include "compiler/dialect/stablehlo_dialect.cc.inc"
#include "compiler/dialect/stablehlo_enums.cc.inc"

#define GET_ATTRDEF_CLASSES
#include "compiler/dialect/stablehlo_attrs.cc.inc"
#define GET_TYPEDEF_CLASSES
#include "compiler/dialect/stablehlo_types.cc.inc"
#define GET_OP_CLASSES
#include "compiler/dialect/stablehlo_ops.cc.inc"

namespace tpusim::stablehlo {

mlir::Attribute StablehloDialect::parseAttribute(mlir::DialectAsmParser& parser,
                                                 mlir::Type type) const {
  llvm::StringRef mnemonic;
  mlir::Attribute attribute;
  if (generatedAttributeParser(parser, &mnemonic, type, attribute).has_value()) return attribute;
  return mlir::OpaqueAttr::get(mlir::StringAttr::get(getContext(), getNamespace()),
                               parser.getFullSymbolSpec(), mlir::NoneType::get(getContext()));
}

void StablehloDialect::printAttribute(mlir::Attribute attribute,
                                      mlir::DialectAsmPrinter& printer) const {
  (void)generatedAttributePrinter(attribute, printer);
}

void StablehloDialect::initialize() {
  addTypes<TokenType>();
  addAttributes<AliasAttr, AxisNameAttr, MeshGroupsAttr, ChannelAttr, ConvAxesAttr, DirectionAttr,
                DotAlgorithmAttr, DotAxesAttr, GatherAxesAttr, OrderingAttr, PrecisionAttr,
                ScatterAxesAttr>();
  addOperations<
#define GET_OP_LIST
#include "compiler/dialect/stablehlo_ops.cc.inc"
      >();
  addElementwiseOperations(*this);
  allowUnknownOperations();
}

void ConstantOp::getAsmResultNames(mlir::OpAsmSetValueNameFn name) {
  name(getResult(), getType().getElementType().isInteger() ? "c" : "cst");
}

void CustomCallOp::getEffects(llvm::SmallVectorImpl<mlir::MemoryEffects::EffectInstance>& effects) {
  const auto flag = (*this)->getAttrOfType<mlir::BoolAttr>("has_side_effect");
  if (flag && flag.getValue()) effects.emplace_back(mlir::MemoryEffects::Write::get());
}

Operation* combinerOf(mlir::Region& body) {
  mlir::Block& block = body.front();
  if (!llvm::hasNItems(block, 2)) return nullptr;
  Operation& op = block.front();
  const bool is_plain = isElementwise(&op) && op.getNumOperands() == 2 &&
                        llvm::equal(op.getOperands(), block.getArguments()) &&
                        llvm::equal(block.back().getOperands(), op.getResults());
  return is_plain ? &op : nullptr;
}

// (%x init: %zero) applies stablehlo.add across dimensions = [1] : (...) -> ...
// (%x init: %a), (%y init: %b) across dimensions = [1] : (...) -> ... reducer(%p, %q) (%r, %s)
// {...}
ParseResult ReduceOp::parse(OpAsmParser& parser, mlir::OperationState& state) {
  SmallVector<OpAsmParser::UnresolvedOperand> operands;
  SmallVector<OpAsmParser::UnresolvedOperand> inits;
  const auto parseInput = [&] {
    return failure(parser.parseLParen() || parser.parseOperand(operands.emplace_back()) ||
                   parser.parseKeyword("init") || parser.parseColon() ||
                   parser.parseOperand(inits.emplace_back()) || parser.parseRParen());
  };
  llvm::StringRef combiner;
  SmallVector<int64_t> axes;
  mlir::FunctionType type;
  if (parser.parseCommaSeparatedList(parseInput) ||
      (!parser.parseOptionalKeyword("applies") && parser.parseKeyword(&combiner)) ||
      parser.parseKeyword("across") || parser.parseKeyword("dimensions") || parser.parseEqual() ||
      parseList(parser, axes) || parser.parseOptionalAttrDict(state.attributes) ||
      parser.parseColonType(type))
    return failure();
  operands.append(inits);
  if (parser.resolveOperands(operands, type.getInputs(), parser.getNameLoc(), state.operands))
    return failure();
  state.addTypes(type.getResults());
  state.getOrAddProperties<Properties>().dimensions =
      parser.getBuilder().getDenseI64ArrayAttr(axes);
  if (!combiner.empty()) {
    buildCombiner(*state.addRegion(), combiner, type.getInputs().back(), state.location);
    return success();
  }
  SmallVector<OpAsmParser::Argument> arguments(operands.size());
  if (parser.parseKeyword("reducer")) return failure();
  for (size_t i = 0; i < inits.size(); ++i) {
    if (parser.parseLParen() || parser.parseArgument(arguments[i], true) || parser.parseComma() ||
        parser.parseArgument(arguments[inits.size() + i], true) || parser.parseRParen())
      return failure();
  }
  return parser.parseRegion(*state.addRegion(), arguments);
}

void ReduceOp::print(OpAsmPrinter& printer) {
  const size_t count = getInputs().size();
  llvm::interleaveComma(llvm::seq(count), printer, [&](size_t i) {
    printer << '(' << getInputs()[i] << " init: " << getInits()[i] << ')';
  });
  Operation* combiner = combinerOf(getBody());
  if (combiner) printer << " applies " << combiner->getName().getStringRef();
  printList(printer << " across dimensions = ", getDimensions());
  printer.printOptionalAttrDict((*this)->getAttrs(), {getDimensionsAttrName()});
  (printer << " : ").printFunctionalType(*this);
  if (combiner) return;
  printer << " reducer";
  for (size_t i = 0; i < count; ++i) {
    (printer << '(').printRegionArgument(getBody().getArgument(i));
    (printer << ", ").printRegionArgument(getBody().getArgument(count + i));
    printer << ") ";
  }
  printer.printRegion(getBody(), /*printEntryBlockArgs=*/false);
}

// (%carried = %first, ...) : types attributes {...} cond {...} do {...}
ParseResult WhileOp::parse(OpAsmParser& parser, mlir::OperationState& state) {
  SmallVector<OpAsmParser::Argument> carried;
  SmallVector<OpAsmParser::UnresolvedOperand> operands;
  if (parser.parseAssignmentList(carried, operands) ||
      parser.parseOptionalColonTypeList(state.types) ||
      parser.resolveOperands(operands, state.types, parser.getNameLoc(), state.operands))
    return failure();
  for (auto [argument, type] : llvm::zip(carried, state.types)) argument.type = type;
  return failure(parser.parseOptionalAttrDictWithKeyword(state.attributes) ||
                 parser.parseKeyword("cond") || parser.parseRegion(*state.addRegion(), carried) ||
                 parser.parseKeyword("do") || parser.parseRegion(*state.addRegion(), carried));
}

void WhileOp::print(OpAsmPrinter& printer) {
  printer << '(';
  llvm::interleaveComma(llvm::zip(getBody().getArguments(), getInputs()), printer, [&](auto pair) {
    printer << std::get<0>(pair) << " = " << std::get<1>(pair);
  });
  printer << ')';
  if (!getInputs().empty()) printer << " : " << getInputs().getTypes();
  printer.printOptionalAttrDictWithKeyword((*this)->getAttrs());
  printer.printNewline();
  (printer << "cond ").printRegion(getCond(), /*printEntryBlockArgs=*/false);
  (printer << " do ").printRegion(getBody(), /*printEntryBlockArgs=*/false);
}

}  // namespace tpusim::stablehlo
