// The dialects of an MPMD program, and the MLIR that their passes need. The build precompiles this
// header. It leaves out the kernel compiler's, so that neither rebuilds for the other.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/SmallVectorExtras.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/DialectImplementation.h>
#include <mlir/IR/IRMapping.h>
#include <mlir/IR/TypeUtilities.h>
#include <mlir/Pass/Pass.h>
#include <mlir/Pass/PassManager.h>

#include "compiler/dialect/sdy.h"
#include "compiler/dialect/stablehlo.h"

#include "compiler/mpmd/mpmd_dialect.h.inc"
#include "compiler/mpmd/mpmd_enums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "compiler/mpmd/mpmd_attrs.h.inc"
#define GET_TYPEDEF_CLASSES
#include "compiler/mpmd/mpmd_types.h.inc"
#define GET_OP_CLASSES
#include "compiler/mpmd/mpmd_ops.h.inc"

namespace tpusim::mpmd {

// NOLINTBEGIN(misc-unused-*)
using llvm::ArrayRef;
using llvm::cast;
using llvm::DenseMap;
using llvm::DenseSet;
using llvm::dyn_cast;
using llvm::isa;
using llvm::SmallVector;
using llvm::StringRef;
using mlir::Block;
using mlir::BlockArgument;
using mlir::Location;
using mlir::ModuleOp;
using mlir::OpBuilder;
using mlir::Operation;
using mlir::OpOperand;
using mlir::RankedTensorType;
using mlir::StringAttr;
using mlir::Type;
using mlir::Value;
using mlir::ValueRange;
using mlir::func::FuncOp;
// NOLINTEND(misc-unused-*)

/// On a function: its meshes.
constexpr llvm::StringLiteral kTopologyAttr = "topology";
/// On a call, and on the fragments that come from it: the microbatch.
constexpr llvm::StringLiteral kCallCounterAttr = "call_counter";
/// On a function's argument or result.
constexpr llvm::StringLiteral kShardingAttr = "sdy.sharding";

/// The topology of the function that is or contains `op`, or null.
TopologyAttr topologyOf(Operation* op);

/// The plain tensor type of a mesh tensor, and any other type as it is.
Type withoutMesh(Type type);

}  // namespace tpusim::mpmd

template <>
struct fmt::formatter<llvm::StringRef> : fmt::formatter<std::string_view> {
  auto format(llvm::StringRef text, fmt::format_context& context) const {
    return fmt::formatter<std::string_view>::format(text, context);
  }
};
template <>
struct fmt::is_range<llvm::StringRef, char> : std::false_type {};

template <>
struct fmt::formatter<mlir::StringAttr> : fmt::formatter<llvm::StringRef> {};
template <>
struct fmt::is_range<mlir::StringAttr, char> : std::false_type {};
