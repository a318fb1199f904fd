// Reads and writes files of arrays. An array is first read exactly as the file stores it, and only
// later converted to the type that a kernel wants. npy.cc, npz.cc and safetensors.cc each handle
// one format.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "isa/error.h"
#include "runtime/array.h"

namespace tpusim::arrays {

struct StoredType {
  enum Kind : uint8_t {
    kFormat,  ///< A format that the chip has.
    kFloat,   ///< f16 or f64.
    kSigned,  ///< s64.
    kUnsigned,
    kBool,
    kOpaque,  ///< NumPy saves fp8 and 4-bit arrays as bytes that do not name their type.
  };
  Kind kind;
  int bytes;
  isa::Format format = isa::Format::kNone;

  static StoredType of(isa::Format format) { return {kFormat, isa::hostBytesOf(format), format}; }
  std::string str() const;
  /// Whether the stored bytes can be used as elements of `wanted` without conversion.
  bool holds(isa::Format wanted) const;
};

struct StoredArray {
  std::string path;
  std::string name;  ///< The array's name inside the file. Empty for `.npy`.
  StoredType type;
  Shape shape;
  std::string bytes;  ///< Row-major and little-endian.

  /// Such as "w in model.npz".
  std::string label() const { return name.empty() ? path : name + " in " + path; }
  std::string typeText() const;
};

/// Reads `.npy`, `.npz` or `.safetensors`, recognising the format by the contents. The arrays of an
/// `.npz` keep their order, and others are sorted by name.
std::vector<StoredArray> readArrays(const std::string& path);
std::vector<StoredArray> parseArrays(std::string_view contents, const std::string& path);

/// Converts an array to the type `wanted`, whose shape it must have. Counts in `changed` the floats
/// that had to be rounded. Throws if an element would wrap, overflow or lose its fraction.
runtime::Array convert(const StoredArray& stored, const isa::ArrayType& wanted, int64_t& changed);

// The formats. Each throws an error that names `array.label()` or `path`.
void parseNpy(std::string_view contents, StoredArray& array);
std::string toNpy(const runtime::Array& array);
std::vector<StoredArray> parseNpz(std::string_view contents, const std::string& path);
std::string toNpz(const std::vector<std::pair<std::string, const runtime::Array*>>& arrays);
std::vector<StoredArray> parseSafetensors(std::string_view contents, const std::string& path);

/// Throws unless `bytes` is the size that the type and the shape of `array` require.
void checkSize(const StoredArray& array, size_t bytes);

}  // namespace tpusim::arrays
