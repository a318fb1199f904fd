// Reads the builtin types and attributes that MLIR would not verify, or does not know. To succeed
// with nothing read leaves an entry to MLIR.
#include <mlir/AsmParser/AsmParser.h>
#include <mlir/Bytecode/BytecodeImplementation.h>

#include "compiler/import/bytecode/bytecode.h"
#include "compiler/import/bytecode/codes.h"
#include "isa/limits.h"

namespace tpusim::compiler::bytecode {
namespace {

using mlir::Attribute;
using mlir::failed;
using mlir::failure;
using mlir::LogicalResult;
using mlir::success;
using Reader = mlir::DialectBytecodeReader;

template <typename Built, typename... Parts>
LogicalResult buildChecked(Reader& reader, Type& type, Parts... parts) {
  type = Built::getChecked([&] { return reader.emitError(); }, parts...);
  return success(type != nullptr);
}

LogicalResult readShaped(Reader& reader, TypeCode code, Type& type) {
  Attribute space;
  SmallVector<int64_t> sizes;
  Type element;
  if ((code == TypeCode::kMemRefInSpace && failed(reader.readAttribute(space))) ||
      failed(reader.readSignedVarInts(sizes)) || failed(reader.readType(element)))
    return failure();
  const ArrayRef<int64_t> shape = sizes;
  if (code == TypeCode::kVector) return buildChecked<VectorType>(reader, type, shape, element);
  if (code == TypeCode::kTensor)
    return buildChecked<mlir::RankedTensorType>(reader, type, shape, element);
  mlir::MemRefLayoutAttrInterface layout;
  if (failed(reader.readAttribute(layout))) return failure();
  return buildChecked<MemRefType>(reader, type, shape, element, layout, space);
}

LogicalResult readType(Reader& reader, TypeCode code, Type& type) {
  using enum TypeCode;
  switch (code) {
    case kInteger: {
      uint64_t both = 0;  // The width, times 4, plus the signedness.
      if (failed(reader.readVarInt(both))) return failure();
      if (both / 4 > mlir::IntegerType::kMaxWidth || both % 4 > mlir::IntegerType::Unsigned)
        return reader.emitError("there is no such integer type");
      return success();
    }
    case kComplex: {
      Type part;
      if (failed(reader.readType(part))) return failure();
      return buildChecked<mlir::ComplexType>(reader, type, part);
    }
    case kMemRef:
    case kMemRefInSpace:
    case kTensor:
    case kVector: return readShaped(reader, code, type);
    default:
      if (const char* name = narrowFloatOf(code)) type = mlir::parseType(name, reader.getContext());
      return success();
  }
}

/// MLIR reads a wider number as a list of words, whose length it trusts.
constexpr unsigned kWidest = 64;

LogicalResult requireNumber(Reader& reader, Type type) {
  if (type.isIndex() || (type.isIntOrFloat() && type.getIntOrFloatBitWidth() - 1 < kWidest))
    return success();
  return reader.emitError("no kernel has a constant of ") << type;
}

/// MLIR would go on after a number that is cut short, and keep the bits above its width.
LogicalResult readNumber(Reader& reader, bool is_float, Attribute& attribute) {
  Type type;
  if (failed(reader.readType(type)) || failed(requireNumber(reader, type))) return failure();
  if (type.isFloat() != is_float) return reader.emitError("a number cannot be of ") << type;
  const unsigned width = type.isIndex() ? kWidest : type.getIntOrFloatBitWidth();
  const std::optional<llvm::APInt> read = reader.readAPIntWithKnownWidth(width);
  if (!read) return failure();
  const llvm::APInt bits = llvm::APInt(kWidest, *read->getRawData()).trunc(width);
  if (auto real = dyn_cast<mlir::FloatType>(type)) {
    attribute = mlir::FloatAttr::get(type, llvm::APFloat(real.getFloatSemantics(), bits));
  } else {
    attribute = mlir::IntegerAttr::get(type, bits);
  }
  return success();
}

LogicalResult checkDenseArray(Reader& reader) {
  Type element;
  uint64_t size = 0;
  ArrayRef<char> bytes;
  if (failed(reader.readType(element)) || failed(requireNumber(reader, element)) ||
      failed(reader.readVarInt(size)) || failed(reader.readBlob(bytes)))
    return failure();
  if (element.isIndex()) return reader.emitError("an array cannot be of indices");
  if (size > bytes.size()) return reader.emitError("an array is longer than its bytes");
  return mlir::DenseArrayAttr::verify([&] { return reader.emitError(); }, element,
                                      static_cast<int64_t>(size), bytes);
}

LogicalResult checkDenseElements(Reader& reader) {
  mlir::ShapedType type;
  ArrayRef<char> bytes;
  if (failed(reader.readType(type)) || failed(reader.readBlob(bytes))) return failure();
  Type element = type.getElementType();
  if (const auto complex = dyn_cast<mlir::ComplexType>(element)) element = complex.getElementType();
  if (failed(requireNumber(reader, element))) return failure();
  bool is_splat = false;
  if (type.hasStaticShape() && mlir::DenseElementsAttr::isValidRawBuffer(type, bytes, is_splat))
    return success();
  return reader.emitError() << bytes.size() << " bytes are no constant of " << type;
}

LogicalResult readAttribute(Reader& reader, AttributeCode code, Attribute& attribute) {
  using enum AttributeCode;
  switch (code) {
    case kInteger:
    case kFloat: return readNumber(reader, code == kFloat, attribute);
    case kDenseArray: return checkDenseArray(reader);
    case kDenseElements: return checkDenseElements(reader);
    case kAffineMap: {
      // Its dimensions times 4, plus 0 if it is the identity, which is the only one that Pallas
      // uses.
      uint64_t head = 0;
      if (failed(reader.readVarInt(head))) return failure();
      if (head % 4 != 0 || head / 4 > limits::kRank)
        return reader.emitError("no kernel has such an affine map");
      attribute = mlir::AffineMapAttr::get(
          mlir::AffineMap::getMultiDimIdentityMap(head / 4, reader.getContext()));
      return success();
    }
    case kStridedLayout: {
      int64_t offset = 0;
      SmallVector<int64_t> strides;
      if (failed(reader.readSignedVarInt(offset)) || failed(reader.readSignedVarInts(strides)))
        return failure();
      attribute = mlir::StridedLayoutAttr::get(reader.getContext(), offset, strides);
      return success();
    }
    default: return success();
  }
}

/// `read`, as MLIR calls it. `checkStructure` has seen that the code is one of `Code`.
template <typename Code, typename Entry>
auto forBuiltins(LogicalResult (*read)(Reader&, Code, Entry&)) {
  return [read](Reader& reader, StringRef dialect, Entry& entry) {
    uint64_t code = 0;
    if (dialect != "builtin") return success();
    return failed(reader.readVarInt(code)) ? failure()
                                           : read(reader, static_cast<Code>(code), entry);
  };
}

}  // namespace

void addBuiltinReaders(const mlir::ParserConfig& config) {
  config.getBytecodeReaderConfig().attachTypeCallback(forBuiltins(readType));
  config.getBytecodeReaderConfig().attachAttributeCallback(forBuiltins(readAttribute));
}

void restoreDefaults(ModuleOp module) {
  module.walk([](Operation* op) {
    if (op->isRegistered() && op->getPropertiesStorage())
      op->getName().populateDefaultProperties(op->getPropertiesStorage());
  });
}

}  // namespace tpusim::compiler::bytecode
