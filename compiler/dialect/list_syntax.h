// `custom<List>` in the dialects' assembly formats: integers in square brackets, possibly none.
#pragma once

#include <mlir/IR/OpImplementation.h>

namespace tpusim {

inline mlir::ParseResult parseList(mlir::AsmParser& parser, llvm::SmallVector<int64_t>& values) {
  return parser.parseCommaSeparatedList(mlir::AsmParser::Delimiter::Square,
                                        [&] { return parser.parseInteger(values.emplace_back()); });
}

inline void printList(mlir::AsmPrinter& printer, llvm::ArrayRef<int64_t> values) {
  printer << '[';
  llvm::interleaveComma(values, printer);
  printer << ']';
}

}  // namespace tpusim
