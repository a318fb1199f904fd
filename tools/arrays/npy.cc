// NumPy's file of one array: a magic string, a version, and a Python dictionary, then the data.
#include <fmt/ranges.h>
#include <boost/algorithm/string/replace.hpp>
#include <boost/json.hpp>

#include <algorithm>
#include <cstring>

#include "tools/arrays/stored_array.h"

namespace tpusim::arrays {
namespace {

using isa::Format;

constexpr std::string_view kMagic = "\x93NUMPY";
/// NumPy's own limit.
constexpr size_t kLongestHeader = 10'000;

std::optional<StoredType> typeFor(char kind, int bytes) {
  const bool is_integer = kind == 'i' || kind == 'u';
  if (is_integer && bytes == 8)
    return StoredType{kind == 'i' ? StoredType::kSigned : StoredType::kUnsigned, bytes};
  if (is_integer && bytes != 3 && bytes <= 4)
    return StoredType::of(isa::integerFormat(8 * bytes, kind == 'i'));
  if (kind == 'f' && bytes == 4) return StoredType::of(Format::kF32);
  if (kind == 'f' && bytes == 1) return StoredType::of(Format::kE5m2);
  if (kind == 'f' && (bytes == 2 || bytes == 8)) return StoredType{StoredType::kFloat, bytes};
  if (kind == 'V' && bytes == 2) return StoredType::of(Format::kBf16);
  if (bytes == 1 && (kind == 'V' || kind == 'b'))
    return StoredType{kind == 'V' ? StoredType::kOpaque : StoredType::kBool, bytes};
  return std::nullopt;
}

struct Header {
  StoredType type;
  Shape shape;
  bool is_big_endian;
  bool is_column_major;
};

/// The header is a Python dictionary, which becomes JSON with a few changes of spelling. Python 2
/// also ended a long integer with L.
std::optional<Header> parseHeader(std::string_view dictionary) try {
  namespace json = boost::json;
  std::string text(dictionary);
  for (const auto& [python, own] : {std::pair("'", "\""),
                                    {"(", "["},
                                    {")", "]"},
                                    {"True", "true"},
                                    {"False", "false"},
                                    {"L", ""}})
    boost::replace_all(text, python, own);
  json::parse_options options;
  options.allow_trailing_commas = true;
  const json::value fields = json::parse(text, {}, options);
  const auto descr = json::value_to<std::string>(fields.at("descr"));
  const auto shape = json::value_to<std::vector<int64_t>>(fields.at("shape"));
  const bool is_plain = descr.size() == 3 && descr[2] >= '1' && descr[2] <= '8';
  const std::optional<StoredType> type =
      is_plain ? typeFor(descr[1], descr[2] - '0') : std::nullopt;
  if (!type) return std::nullopt;
  return Header{
      *type, {shape.begin(), shape.end()}, descr[0] == '>', fields.at("fortran_order").as_bool()};
} catch (const std::exception&) {
  return std::nullopt;
}

void toRowMajor(StoredArray& array) {
  const Shape reversed(array.shape.rbegin(), array.shape.rend());
  std::string bytes;
  bytes.reserve(array.bytes.size());
  forEachIndex(array.shape, [&](const Index& index) {
    bytes.append(array.bytes,
                 flatten(Index(index.rbegin(), index.rend()), reversed) * array.type.bytes,
                 array.type.bytes);
  });
  array.bytes = std::move(bytes);
}

}  // namespace

void parseNpy(std::string_view contents, StoredArray& array) {
  const size_t length_at = kMagic.size() + 2;
  const size_t header_at =
      length_at + (contents.size() > length_at && contents[kMagic.size()] == 1 ? 2 : 4);
  uint32_t length = 0;
  if (contents.size() >= header_at)
    std::memcpy(&length, &contents[length_at], header_at - length_at);
  if (!contents.starts_with(kMagic) || contents.size() < header_at + length ||
      length > kLongestHeader) {
    badInput("{} is not a NumPy array, or is cut short", array.label());
  }
  const std::string_view text = contents.substr(header_at, length);
  const std::optional<Header> header = parseHeader(text);
  if (!header) {
    badInput("{} does not hold an array of real numbers: its header is {}", array.label(),
             text.substr(0, text.find('}') + 1));
  }
  array.type = header->type;
  array.shape = header->shape;
  checkSize(array, contents.size() - header_at - length);
  array.bytes = contents.substr(header_at + length);
  if (header->is_big_endian) {
    for (auto at = array.bytes.begin(); at != array.bytes.end(); at += array.type.bytes)
      std::reverse(at, at + array.type.bytes);
  }
  if (header->is_column_major) toRowMajor(array);
}

std::string toNpy(const runtime::Array& array) {
  const Format format = array.type.format;
  char kind = 'V';
  if (format == Format::kF32) kind = 'f';
  if (!isa::isFloat(format) && isa::bitsOf(format) >= 8) kind = isa::isSigned(format) ? 'i' : 'u';
  std::string header =
      fmt::format("{{'descr': '<{}{}', 'fortran_order': False, 'shape': ({}{}), }}", kind,
                  isa::hostBytesOf(format), fmt::join(array.type.shape, ", "),
                  array.type.shape.size() == 1 ? "," : "");
  // The data starts at a multiple of 64 bytes.
  const int64_t before = kMagic.size() + 4;
  header.resize(roundUp(before + std::ssize(header) + 1, 64) - before, ' ');
  header.back() = '\n';
  std::string file = std::string(kMagic) + '\1' + '\0' + static_cast<char>(header.size() & 255) +
                     static_cast<char>(header.size() >> 8) + header;
  return file.append(reinterpret_cast<const char*>(array.bytes.data()), array.bytes.size());
}

}  // namespace tpusim::arrays
