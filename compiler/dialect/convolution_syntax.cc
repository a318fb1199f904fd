#include "compiler/dialect/convolution_syntax.h"

#include <llvm/ADT/StringExtras.h>
#include <mlir/IR/Builders.h>

#include "compiler/dialect/list_syntax.h"

namespace tpusim::stablehlo {
namespace {

using llvm::SmallVector;
using llvm::StringRef;
using mlir::AsmParser;
using mlir::failure;
using mlir::ParseResult;
using mlir::success;

/// The letters for the two axes that are not spatial, such as "b" and "f".
using Letters = std::array<StringRef, 2>;
constexpr Letters kImageLetters{"b", "f"};
constexpr Letters kKernelLetters{"o", "i"};

ParseResult parsePlaces(AsmParser& parser, Letters letters, SmallVector<int64_t>& places) {
  SmallVector<int64_t> roles;
  const auto parseRole = [&]() -> ParseResult {
    for (const auto [role, letter] : llvm::enumerate(letters)) {
      if (parser.parseOptionalKeyword(letter)) continue;
      roles.push_back(static_cast<int64_t>(role));
      return success();
    }
    uint16_t spatial = 0;
    if (parser.parseInteger(spatial)) return failure();
    roles.push_back(2 + spatial);
    return success();
  };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, parseRole)) return failure();
  for (const int64_t role : llvm::seq<int64_t>(std::max<size_t>(roles.size(), 2))) {
    places.push_back(llvm::find(roles, role) - roles.begin());
    if (places.back() == std::ssize(roles))
      return parser.emitError(parser.getCurrentLocation(), "expected each axis once");
  }
  return success();
}

void printPlaces(mlir::AsmPrinter& printer, Letters letters, llvm::ArrayRef<int64_t> places) {
  SmallVector<std::string> names(places.size());
  for (const auto [role, place] : llvm::enumerate(places))
    names[place] = role < 2 ? letters[role].str() : std::to_string(role - 2);
  printer << '[' << llvm::join(names, ", ") << ']';
}

ParseResult parsePairs(AsmParser& parser, mlir::DenseIntElementsAttr& pairs) {
  SmallVector<int64_t> flat;
  int64_t count = 0;
  const auto parsePair = [&]() -> ParseResult {
    if (parseList(parser, flat)) return failure();
    if (std::ssize(flat) == 2 * ++count) return success();
    return parser.emitError(parser.getCurrentLocation(), "expected a low and a high padding");
  };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, parsePair)) return failure();
  pairs = mlir::DenseIntElementsAttr::get(
      mlir::RankedTensorType::get({count, 2}, parser.getBuilder().getI64Type()), flat);
  return success();
}

}  // namespace

ParseResult parseConvAxes(AsmParser& parser, SmallVector<int64_t>& input,
                          SmallVector<int64_t>& kernel, SmallVector<int64_t>& output) {
  return failure(parsePlaces(parser, kImageLetters, input) || parser.parseKeyword("x") ||
                 parsePlaces(parser, kKernelLetters, kernel) || parser.parseArrow() ||
                 parsePlaces(parser, kImageLetters, output));
}

void printConvAxes(mlir::AsmPrinter& printer, llvm::ArrayRef<int64_t> input,
                   llvm::ArrayRef<int64_t> kernel, llvm::ArrayRef<int64_t> output) {
  printPlaces(printer, kImageLetters, input);
  printPlaces(printer << 'x', kKernelLetters, kernel);
  printPlaces(printer << "->", kImageLetters, output);
}

ParseResult parseBareConvAxes(AsmParser& parser, ConvAxesAttr& axes) {
  std::array<SmallVector<int64_t>, 3> places;
  if (parseConvAxes(parser, places[0], places[1], places[2])) return failure();
  axes = ConvAxesAttr::get(parser.getContext(), places[0], places[1], places[2]);
  return success();
}

void printBareConvAxes(mlir::AsmPrinter& printer, mlir::Operation* /*op*/, ConvAxesAttr axes) {
  printConvAxes(printer, axes.getInput(), axes.getKernel(), axes.getOutput());
}

ParseResult parseWindow(AsmParser& parser, mlir::DenseI64ArrayAttr& strides,
                        mlir::DenseIntElementsAttr& padding, mlir::DenseI64ArrayAttr& lhs_dilation,
                        mlir::DenseI64ArrayAttr& rhs_dilation, mlir::DenseBoolArrayAttr& reversal) {
  return parser.parseCommaSeparatedList(AsmParser::Delimiter::Braces, [&]() -> ParseResult {
    StringRef key;
    if (parser.parseKeyword(&key) || parser.parseEqual()) return failure();
    if (key == "pad") return parsePairs(parser, padding);
    if (key == "reverse") {
      reversal =
          llvm::cast_or_null<mlir::DenseBoolArrayAttr>(mlir::DenseBoolArrayAttr::parse(parser, {}));
      return success(reversal != nullptr);
    }
    if (!llvm::is_contained({"stride", "lhs_dilate", "rhs_dilate"}, key))
      return parser.emitError(parser.getCurrentLocation(), "a window has no ") << key;
    SmallVector<int64_t> steps;
    if (parseList(parser, steps)) return failure();
    (key == "stride"       ? strides
     : key == "lhs_dilate" ? lhs_dilation
                           : rhs_dilation) = parser.getBuilder().getDenseI64ArrayAttr(steps);
    return success();
  });
}

void printWindow(mlir::AsmPrinter& printer, mlir::Operation* op, mlir::DenseI64ArrayAttr strides,
                 mlir::DenseIntElementsAttr padding, mlir::DenseI64ArrayAttr lhs_dilation,
                 mlir::DenseI64ArrayAttr rhs_dilation, mlir::DenseBoolArrayAttr reversal) {
  const size_t rank = llvm::cast<ConvolutionOp>(op).getDimensionNumbers().getInput().size() - 2;
  printList(printer << "{stride = ", stepsOf(strides, rank));
  printer << ", pad = [";
  llvm::interleaveComma(paddingOf(padding, rank), printer,
                        [&](auto pair) { printList(printer, {pair.first, pair.second}); });
  printList(printer << "], lhs_dilate = ", stepsOf(lhs_dilation, rank));
  printList(printer << ", rhs_dilate = ", stepsOf(rhs_dilation, rank));
  if (reversal) reversal.print(printer << ", reverse = ");
  printer << '}';
}

}  // namespace tpusim::stablehlo
