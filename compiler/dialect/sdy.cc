// Parsers and printers for the attributes and operations of the `sdy` dialect. sdy.td shows their
// syntax.
#include "compiler/dialect/sdy.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/DialectImplementation.h>

#include "compiler/dialect/attribute_lists.h"
#include "compiler/dialect/list_syntax.h"

namespace tpusim::sdy {
namespace {

using llvm::SmallVector;
using mlir::AsmParser;
using mlir::AsmPrinter;
using mlir::Attribute;
using Delimiter = AsmParser::Delimiter;

mlir::ParseResult parseShardings(AsmParser& parser, ShardingPerValueAttr& shardings) {
  SmallVector<ShardingAttr> list;
  if (parseAll(parser, Delimiter::Square, list)) return mlir::failure();
  shardings = ShardingPerValueAttr::get(parser.getContext(), list);
  return mlir::success();
}

void printShardings(AsmPrinter& printer, mlir::Operation* /*op*/, ShardingPerValueAttr shardings) {
  printAll(printer, "[", shardings.getShardings(), "]");
}

mlir::ParseResult parseBody(mlir::OpAsmParser& parser, mlir::Region& body) {
  SmallVector<mlir::OpAsmParser::Argument> arguments;
  return mlir::failure(parser.parseArgumentList(arguments, Delimiter::Paren, /*allowType=*/true) ||
                       parser.parseRegion(body, arguments, /*enableNameShadowing=*/true));
}

void printBody(mlir::OpAsmPrinter& printer, mlir::Operation* /*op*/, mlir::Region& body) {
  printer << '(';
  llvm::interleaveComma(body.getArguments(), printer,
                        [&](mlir::BlockArgument each) { printer.printRegionArgument(each); });
  (printer << ") ").printRegion(body, /*printEntryBlockArgs=*/false);
}

}  // namespace
}  // namespace tpusim::sdy

#include "compiler/dialect/sdy_dialect.cc.inc"
#define GET_ATTRDEF_CLASSES
#include "compiler/dialect/sdy_attrs.cc.inc"
#define GET_OP_CLASSES
#include "compiler/dialect/sdy_ops.cc.inc"

namespace tpusim::sdy {

void SdyDialect::initialize() {
  addAttributes<AxisRefAttr, DimShardingAttr, ManualAxesAttr, MeshAttr, MeshAxisAttr, ShardingAttr,
                ShardingPerValueAttr>();
  addOperations<ConstantOp, ManualComputationOp, MeshOp, ReshardOp, ReturnOp, ShardingConstraintOp,
                ShardingGroupOp>();
  allowUnknownOperations();
}

Attribute MeshAxisAttr::parse(AsmParser& parser, mlir::Type /*type*/) {
  std::string name;
  int64_t size = 0;
  if (parser.parseString(&name) || parser.parseEqual() || parser.parseInteger(size)) return {};
  if (size >= 1) return get(parser.getContext(), name, size);
  parser.emitError(parser.getCurrentLocation(), "the size of a mesh's axis must be at least 1");
  return {};
}

void MeshAxisAttr::print(AsmPrinter& printer) const {
  printer.printString(getName());
  printer << '=' << getSize();
}

Attribute MeshAttr::parse(AsmParser& parser, mlir::Type /*type*/) {
  SmallVector<MeshAxisAttr> axes;
  SmallVector<int64_t> devices;
  if (parser.parseLess() || parseAll(parser, Delimiter::Square, axes)) return {};
  if (!parser.parseOptionalComma() &&
      (parser.parseKeyword("device_ids") || parser.parseEqual() || parseList(parser, devices)))
    return {};
  return parser.parseGreater() ? Attribute() : get(parser.getContext(), axes, devices);
}

void MeshAttr::print(AsmPrinter& printer) const {
  printAll(printer, "<[", getAxes(), "]");
  if (!getDeviceIds().empty()) printList(printer << ", device_ids=", getDeviceIds());
  printer << '>';
}

Attribute AxisRefAttr::parse(AsmParser& parser, mlir::Type /*type*/) {
  std::string name;
  int64_t pre_size = 1;
  int64_t size = 0;
  if (parser.parseString(&name)) return {};
  if (!parser.parseOptionalColon() && (parser.parseLParen() || parser.parseInteger(pre_size) ||
                                       parser.parseRParen() || parser.parseInteger(size)))
    return {};
  return get(parser.getContext(), name, pre_size, size);
}

void AxisRefAttr::print(AsmPrinter& printer) const {
  printer.printString(getName());
  if (getSize() != 0) printer << ":(" << getPreSize() << ')' << getSize();
}

Attribute DimShardingAttr::parse(AsmParser& parser, mlir::Type /*type*/) {
  SmallVector<AxisRefAttr> axes;
  bool is_open = false;
  const auto parseOne = [&]() -> mlir::ParseResult {
    is_open = !parser.parseOptionalQuestion();
    return is_open ? mlir::success() : parseBare(parser, axes.emplace_back());
  };
  if (parser.parseCommaSeparatedList(Delimiter::Braces, parseOne)) return {};
  llvm::StringRef priority;
  (void)parser.parseOptionalKeyword(&priority);
  return get(parser.getContext(), axes, is_open, priority);
}

void DimShardingAttr::print(AsmPrinter& printer) const {
  printAll(printer, "{", getAxes(), "");
  if (getIsOpen()) printer << (getAxes().empty() ? "?" : ", ?");
  printer << '}' << getPriority();
}

Attribute ShardingAttr::parse(AsmParser& parser, mlir::Type /*type*/) {
  if (parser.parseLess()) return {};
  Attribute mesh;
  if (!parser.parseOptionalKeyword("mesh")) {
    mesh = MeshAttr::parse(parser, {});
  } else if (mlir::FlatSymbolRefAttr symbol; !parser.parseAttribute(symbol)) {
    mesh = symbol;
  }
  SmallVector<DimShardingAttr> dims;
  SmallVector<AxisRefAttr> replicated;
  SmallVector<AxisRefAttr> unreduced;
  if (!mesh || parser.parseComma() || parseAll(parser, Delimiter::Square, dims)) return {};
  while (!parser.parseOptionalComma()) {
    const bool is_unreduced = !parser.parseOptionalKeyword("unreduced");
    if ((!is_unreduced && parser.parseKeyword("replicated")) || parser.parseEqual() ||
        parseAll(parser, Delimiter::Braces, is_unreduced ? unreduced : replicated))
      return {};
  }
  if (parser.parseGreater()) return {};
  return get(parser.getContext(), mesh, dims, replicated, unreduced);
}

void ShardingAttr::print(AsmPrinter& printer) const {
  if (const auto mesh = llvm::dyn_cast<MeshAttr>(getMesh())) {
    mesh.print(printer << "<mesh");
  } else {
    printer << '<' << getMesh();
  }
  printAll(printer, ", [", getDims(), "]");
  if (!getReplicated().empty()) printAll(printer, ", replicated={", getReplicated(), "}");
  if (!getUnreduced().empty()) printAll(printer, ", unreduced={", getUnreduced(), "}");
  printer << '>';
}

Attribute ManualAxesAttr::parse(AsmParser& parser, mlir::Type /*type*/) {
  SmallVector<AxisRefAttr> axes;
  return parseAll(parser, Delimiter::Braces, axes) ? Attribute() : get(parser.getContext(), axes);
}

void ManualAxesAttr::print(AsmPrinter& printer) const { printAll(printer, "{", getAxes(), "}"); }

Attribute ShardingPerValueAttr::parse(AsmParser& parser, mlir::Type /*type*/) {
  SmallVector<ShardingAttr> shardings;
  if (parser.parseLess() || parseAll(parser, Delimiter::Square, shardings) || parser.parseGreater())
    return {};
  return get(parser.getContext(), shardings);
}

void ShardingPerValueAttr::print(AsmPrinter& printer) const {
  printAll(printer, "<[", getShardings(), "]>");
}

}  // namespace tpusim::sdy
