// A safetensors file: the length of a JSON header in eight bytes, that header, then the data.
#include <boost/json.hpp>

#include <algorithm>
#include <cstring>
#include <map>

#include "tools/arrays/stored_array.h"

namespace tpusim::arrays {
namespace {

namespace json = boost::json;
using isa::Format;

StoredType typeNamed(const std::string& name, const StoredArray& array) {
  static const std::map<std::string, StoredType> kTypes = {
      {"F64", {StoredType::kFloat, 8}},
      {"F32", StoredType::of(Format::kF32)},
      {"F16", {StoredType::kFloat, 2}},
      {"BF16", StoredType::of(Format::kBf16)},
      {"F8_E4M3", StoredType::of(Format::kE4m3fn)},
      {"F8_E5M2", StoredType::of(Format::kE5m2)},
      {"F8_E8M0", StoredType::of(Format::kE8m0)},
      {"F4", StoredType::of(Format::kE2m1)},
      {"BOOL", {StoredType::kBool, 1}},
      {"I64", {StoredType::kSigned, 8}},
      {"U64", {StoredType::kUnsigned, 8}},
      {"I32", StoredType::of(Format::kS32)},
      {"U32", StoredType::of(Format::kU32)},
      {"I16", StoredType::of(Format::kS16)},
      {"U16", StoredType::of(Format::kU16)},
      {"I8", StoredType::of(Format::kS8)},
      {"U8", StoredType::of(Format::kU8)}};
  const auto found = kTypes.find(name);
  if (found == kTypes.end())
    badInput("{} has the type {}, which tpusim does not read", array.label(), name);
  return found->second;
}

/// F4 has two codes in a byte, the first in the low half.
std::string withOneCodeInEachByte(std::string_view packed) {
  std::string codes;
  codes.reserve(2 * packed.size());
  for (const unsigned char pair : packed)
    codes += {static_cast<char>(pair & 15), static_cast<char>(pair >> 4)};
  return codes;
}

void readTensor(const json::value& entry, std::string_view data, StoredArray& array) {
  array.type = typeNamed(json::value_to<std::string>(entry.at("dtype")), array);
  for (const json::value& size : entry.at("shape").as_array())
    array.shape.push_back(size.to_number<int64_t>());
  const auto [begin, end] = json::value_to<std::pair<size_t, size_t>>(entry.at("data_offsets"));
  array.bytes = data.substr(std::min(begin, data.size()), end - begin);
  if (array.type.format == Format::kE2m1) array.bytes = withOneCodeInEachByte(array.bytes);
  checkSize(array, array.bytes.size());
}

}  // namespace

std::vector<StoredArray> parseSafetensors(std::string_view contents, const std::string& path) {
  uint64_t length = 0;
  std::memcpy(&length, contents.data(), sizeof length);
  contents.remove_prefix(sizeof length);
  if (length > contents.size()) badInput("{} is cut short: its header is incomplete", path);
  std::vector<StoredArray> arrays;
  try {
    const json::value header = json::parse(contents.substr(0, length));
    for (const auto& [name, entry] : header.as_object()) {
      if (name == "__metadata__") continue;
      readTensor(entry, contents.substr(length),
                 arrays.emplace_back(StoredArray{.path = path, .name = std::string(name)}));
    }
  } catch (const Error&) {
    throw;
  } catch (const std::exception&) {
    badInput(
        "{} is damaged: its header does not give each tensor a dtype, a shape and data_offsets",
        path);
  }
  std::ranges::sort(arrays, {}, &StoredArray::name);
  return arrays;
}

}  // namespace tpusim::arrays
