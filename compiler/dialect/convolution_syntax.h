// The custom directives in the syntax of `stablehlo.convolution`.
#pragma once

#include "compiler/dialect/stablehlo.h"

namespace tpusim::stablehlo {

/// [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]
mlir::ParseResult parseConvAxes(mlir::AsmParser& parser, llvm::SmallVector<int64_t>& input,
                                llvm::SmallVector<int64_t>& kernel,
                                llvm::SmallVector<int64_t>& output);
void printConvAxes(mlir::AsmPrinter& printer, llvm::ArrayRef<int64_t> input,
                   llvm::ArrayRef<int64_t> kernel, llvm::ArrayRef<int64_t> output);
mlir::ParseResult parseBareConvAxes(mlir::AsmParser& parser, ConvAxesAttr& axes);
void printBareConvAxes(mlir::AsmPrinter& printer, mlir::Operation* op, ConvAxesAttr axes);

/// {stride = [2], pad = [[1, 1]], lhs_dilate = [1], rhs_dilate = [1], reverse = [false]}
mlir::ParseResult parseWindow(mlir::AsmParser& parser, mlir::DenseI64ArrayAttr& strides,
                              mlir::DenseIntElementsAttr& padding,
                              mlir::DenseI64ArrayAttr& lhs_dilation,
                              mlir::DenseI64ArrayAttr& rhs_dilation,
                              mlir::DenseBoolArrayAttr& reversal);
void printWindow(mlir::AsmPrinter& printer, mlir::Operation* op, mlir::DenseI64ArrayAttr strides,
                 mlir::DenseIntElementsAttr padding, mlir::DenseI64ArrayAttr lhs_dilation,
                 mlir::DenseI64ArrayAttr rhs_dilation, mlir::DenseBoolArrayAttr reversal);

}  // namespace tpusim::stablehlo
