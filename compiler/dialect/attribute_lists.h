// Lists of attributes, each written without its dialect's prefix.
#pragma once

#include <mlir/IR/OpImplementation.h>

namespace tpusim {

template <typename Attr>
mlir::ParseResult parseBare(mlir::AsmParser& parser, Attr& attribute) {
  attribute = llvm::cast_if_present<Attr>(Attr::parse(parser, {}));
  return mlir::success(attribute != nullptr);
}

template <typename Attr>
mlir::ParseResult parseAll(mlir::AsmParser& parser, mlir::AsmParser::Delimiter delimiter,
                           llvm::SmallVector<Attr>& attributes) {
  return parser.parseCommaSeparatedList(
      delimiter, [&] { return parseBare(parser, attributes.emplace_back()); });
}

template <typename Attr>
void printAll(mlir::AsmPrinter& printer, llvm::StringRef open, llvm::ArrayRef<Attr> attributes,
              llvm::StringRef close) {
  printer << open;
  llvm::interleaveComma(attributes, printer, [&](Attr each) { each.print(printer); });
  printer << close;
}

}  // namespace tpusim
