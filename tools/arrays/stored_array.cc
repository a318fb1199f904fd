#include "tools/arrays/stored_array.h"

#include <fmt/ranges.h>

#include <cmath>
#include <cstring>

#include "isa/files.h"
#include "isa/limits.h"

namespace tpusim::arrays {
namespace {

template <typename T>
T elementAt(const StoredArray& array, int64_t position) {
  T value{};
  std::memcpy(&value, &array.bytes[position * array.type.bytes], array.type.bytes);
  return value;
}

double valueAt(const StoredArray& array, int64_t position) {
  switch (array.type.kind) {
    case StoredType::kFormat:
      return isa::decode(array.type.format, elementAt<uint32_t>(array, position));
    case StoredType::kFloat:
      return array.type.bytes == 2 ? static_cast<double>(elementAt<_Float16>(array, position))
                                   : elementAt<double>(array, position);
    case StoredType::kSigned: return static_cast<double>(elementAt<int64_t>(array, position));
    default: return static_cast<double>(elementAt<uint64_t>(array, position));
  }
}

/// Says how converting `value` to `kept` damaged it, for an error message. Null if it did not, or
/// if a float was only rounded.
const char* harmOf(double value, double kept, isa::Format format) {
  if (!isa::isFloat(format))
    return value == std::trunc(value) ? "does not fit" : "is no whole number";
  // A format without infinity clamps what it cannot hold, by more than half its last place.
  const double rounding = std::ldexp(std::abs(value), -isa::fieldsOf(format).mantissa - 1);
  const bool is_clamped = std::abs(value) >= 1 && std::abs(kept - value) > rounding;
  return is_clamped || !std::isfinite(value) || !std::isfinite(kept) ? "does not fit" : nullptr;
}

}  // namespace

std::string StoredType::str() const {
  if (kind == kFormat) return std::string(isa::nameOf(format));
  if (kind == kBool) return "bool";
  if (kind == kOpaque) return "raw bytes";
  return fmt::format("{}{}", "_fsu"[kind], 8 * bytes);
}

bool StoredType::holds(isa::Format wanted) const {
  const bool numpy_lacks =
      isa::bitsOf(wanted) < 8 || (isa::bitsOf(wanted) == 8 && isa::isFloat(wanted));
  return kind == kOpaque ? numpy_lacks : format == wanted;
}

std::string StoredArray::typeText() const {
  return fmt::format("{}[{}]", type.str(), fmt::join(shape, ","));
}

void checkSize(const StoredArray& array, size_t bytes) {
  // An empty array has no bytes to bound its other sizes, whose product must not overflow.
  double bound = 1;
  for (const int64_t size : array.shape) bound *= std::max(static_cast<double>(size), 1.0);
  if (bound >= limits::kElements)
    badInput("{} is {}, which is past tpusim's limit of 2^40 elements", array.label(),
             array.typeText());
  double needed = array.type.bytes;
  for (const int64_t size : array.shape) needed *= size < 0 ? NAN : static_cast<double>(size);
  if (needed == static_cast<double>(bytes)) return;
  badInput("{} is cut short or damaged: {} takes {:.0f} bytes, and it has {}", array.label(),
           array.typeText(), needed, bytes);
}

std::vector<StoredArray> readArrays(const std::string& path) {
  return parseArrays(readFile(path), path);
}

std::vector<StoredArray> parseArrays(std::string_view contents, const std::string& path) {
  // The whole signature is needed, because a safetensors file starts with the length of its header,
  // which may happen to read "PK".
  if (contents.starts_with("PK\3\4") || contents.starts_with("PK\5\6"))
    return parseNpz(contents, path);
  if (contents.starts_with("\x93NUMPY")) {
    std::vector<StoredArray> one(1, {.path = path});
    parseNpy(contents, one[0]);
    return one;
  }
  if (contents.size() > 8 && contents[8] == '{') return parseSafetensors(contents, path);
  badInput("{} is not a .npy, .npz or .safetensors file", path);
}

runtime::Array convert(const StoredArray& stored, const isa::ArrayType& wanted, int64_t& changed) {
  runtime::Array array{wanted, std::vector<std::byte>(runtime::hostBytesOf(wanted))};
  changed = 0;
  if (stored.type.holds(wanted.format)) {
    if (!array.bytes.empty())
      std::memcpy(array.bytes.data(), stored.bytes.data(), array.bytes.size());
    return array;
  }
  if (stored.type.kind == StoredType::kOpaque) {
    badInput(
        "{} holds bytes of an unnamed type, as NumPy saves fp8 and 4-bit arrays, so they cannot be "
        "converted to {}. Convert the array before saving it",
        stored.label(), isa::nameOf(wanted.format));
  }
  for (int64_t position = 0, count = product(wanted.shape); position < count; ++position) {
    const double value = valueAt(stored, position);
    const uint32_t code = isa::encode(wanted.format, value);
    const double kept = isa::decode(wanted.format, code);
    if (kept != value && !(std::isnan(kept) && std::isnan(value))) {
      if (const char* harm = harmOf(value, kept, wanted.format)) {
        badInput(
            "{} is {}, and the kernel takes {}. Its element [{}] is {}, which {}. Convert the "
            "array as you mean it before saving it",
            stored.label(), stored.type.str(), isa::nameOf(wanted.format),
            fmt::join(unflatten(position, wanted.shape), ", "), value, harm);
      }
      ++changed;
    }
    array.setCode(position, code);
  }
  return array;
}

}  // namespace tpusim::arrays
