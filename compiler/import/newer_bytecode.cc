// A reader that succeeds with nothing read leaves the entry to MLIR.
#include "compiler/import/newer_bytecode.h"

#include <mlir/AsmParser/AsmParser.h>
#include <mlir/Bytecode/BytecodeImplementation.h>

#include "compiler/common/mlir.h"

namespace tpusim::compiler {
namespace {

using mlir::Attribute;
using mlir::failed;
using mlir::failure;
using mlir::LogicalResult;
using mlir::success;
using Reader = mlir::DialectBytecodeReader;

constexpr uint64_t kFirstNarrowFloatCode = 21;
constexpr const char* kNarrowFloats[] = {"tf32",       "f8E5M2",     "f8E4M3",        "f8E4M3FN",
                                         "f8E5M2FNUZ", "f8E4M3FNUZ", "f8E4M3B11FNUZ", "f8E3M4",
                                         "f4E2M1FN",   "f6E2M3FN",   "f6E3M2FN",      "f8E8M0FNU"};
constexpr uint64_t kAffineMapCode = 23;
constexpr uint64_t kStridedLayoutCode = 25;

LogicalResult readType(Reader& reader, uint64_t code, Type& type) {
  if (const uint64_t index = code - kFirstNarrowFloatCode; index < std::size(kNarrowFloats))
    type = mlir::parseType(kNarrowFloats[index], reader.getContext());
  return success();
}

/// A result of a map that is written out in full. Pallas writes only dimensions and constants.
LogicalResult readExpression(Reader& reader, mlir::AffineExpr& expression) {
  enum Kind : uint8_t { kDimension = 0, kConstant = 2 };
  uint64_t kind = 0;
  uint64_t dimension = 0;
  int64_t constant = 0;
  if (failed(reader.readVarInt(kind))) return failure();
  if (kind == kDimension && mlir::succeeded(reader.readVarInt(dimension))) {
    expression = mlir::getAffineDimExpr(dimension, reader.getContext());
  } else if (kind == kConstant && mlir::succeeded(reader.readSignedVarInt(constant))) {
    expression = mlir::getAffineConstantExpr(constant, reader.getContext());
  } else {
    return reader.emitError(
        "an affine map has a result that is neither a dimension nor a constant");
  }
  return success();
}

/// The first number is 4 times the number of dimensions, plus a code for the form of the map.
LogicalResult readAffineMap(Reader& reader, mlir::AffineMap& map) {
  enum Form : uint8_t { kIdentity, kPermutation, kProjection, kInFull };
  uint64_t head = 0;
  if (failed(reader.readVarInt(head))) return failure();
  const uint64_t dimensions = head / 4;
  const auto form = static_cast<Form>(head % 4);
  uint64_t symbols = 0;
  uint64_t count = dimensions;
  if ((form == kInFull && failed(reader.readVarInt(symbols))) ||
      (form >= kProjection && failed(reader.readVarInt(count))))
    return failure();
  SmallVector<mlir::AffineExpr> results;
  for (uint64_t i = 0; i < count; ++i) {
    uint64_t dimension = i;
    if (form == kInFull) {
      if (failed(readExpression(reader, results.emplace_back()))) return failure();
    } else {
      if (form != kIdentity && failed(reader.readVarInt(dimension))) return failure();
      results.push_back(mlir::getAffineDimExpr(dimension, reader.getContext()));
    }
  }
  map = mlir::AffineMap::get(dimensions, symbols, results, reader.getContext());
  return success();
}

LogicalResult readAttribute(Reader& reader, uint64_t code, Attribute& attribute) {
  if (code == kAffineMapCode) {
    mlir::AffineMap map;
    if (failed(readAffineMap(reader, map))) return failure();
    attribute = mlir::AffineMapAttr::get(map);
  } else if (code == kStridedLayoutCode) {
    int64_t offset = 0;
    SmallVector<int64_t> strides;
    if (failed(reader.readSignedVarInt(offset)) || failed(reader.readSignedVarInts(strides)))
      return failure();
    attribute = mlir::StridedLayoutAttr::get(reader.getContext(), offset, strides);
  }
  return success();
}

/// Wraps `read` in the callback type that MLIR expects.
template <typename Entry>
auto forBuiltins(LogicalResult (*read)(Reader&, uint64_t, Entry&)) {
  return [read](Reader& reader, StringRef dialect, Entry& entry) {
    uint64_t code = 0;
    if (dialect != "builtin") return success();
    return failed(reader.readVarInt(code)) ? failure() : read(reader, code, entry);
  };
}

}  // namespace

void addNewerBytecodeReaders(const mlir::ParserConfig& config) {
  config.getBytecodeReaderConfig().attachTypeCallback(forBuiltins(readType));
  config.getBytecodeReaderConfig().attachAttributeCallback(forBuiltins(readAttribute));
}

}  // namespace tpusim::compiler
