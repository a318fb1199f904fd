// The number that starts each builtin attribute and type in bytecode. MLIR keeps its own private.
#pragma once

#include <cstdint>

namespace tpusim::compiler::bytecode {

enum class AttributeCode : uint8_t {
  kArray = 0,
  kDictionary = 1,
  kString = 2,
  kTypedString = 3,
  kFlatSymbol = 4,
  kSymbol = 5,
  kType = 6,
  kUnit = 7,
  kInteger = 8,
  kFloat = 9,
  kCallSite = 10,
  kFileLineColumn = 11,
  kFused = 12,
  kFusedWithMetadata = 13,
  kName = 14,
  kUnknownLocation = 15,
  kDenseArray = 17,
  kDenseElements = 18,
  kFileRange = 22,
  // Only the MLIR inside JAX has these.
  kAffineMap = 23,
  kStridedLayout = 25,
};

enum class TypeCode : uint8_t {
  kInteger = 0,
  kIndex = 1,
  kFunction = 2,
  kBf16 = 3,
  kF16 = 4,
  kF32 = 5,
  kF64 = 6,
  kComplex = 9,
  kMemRef = 10,
  kMemRefInSpace = 11,
  kNone = 12,
  kTensor = 13,
  kTuple = 15,
  kVector = 19,
  /// Only the MLIR inside JAX has codes for `kNarrowFloats`. They start here.
  kFirstNarrowFloat = 21,
};

constexpr const char* kNarrowFloats[] = {"tf32",       "f8E5M2",     "f8E4M3",        "f8E4M3FN",
                                         "f8E5M2FNUZ", "f8E4M3FNUZ", "f8E4M3B11FNUZ", "f8E3M4",
                                         "f4E2M1FN",   "f6E2M3FN",   "f6E3M2FN",      "f8E8M0FNU"};

/// The name of the narrow float type with this code, or null.
constexpr const char* narrowFloatOf(TypeCode code) {
  const unsigned index = unsigned(code) - unsigned(TypeCode::kFirstNarrowFloat);
  return index < sizeof kNarrowFloats / sizeof *kNarrowFloats ? kNarrowFloats[index] : nullptr;
}

}  // namespace tpusim::compiler::bytecode
