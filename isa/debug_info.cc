#include "isa/debug_info.h"

#include <charconv>

namespace tpusim::isa {

SourceLine SourceLine::parse(std::string_view text) {
  const size_t colon = text.rfind(':');
  const bool has_file = colon != std::string_view::npos;
  const std::string_view digits = has_file ? text.substr(colon + 1) : text;
  SourceLine source{std::string(has_file ? text.substr(0, colon) : ""), 0};
  const auto [end, problem] = std::from_chars(digits.begin(), digits.end(), source.line);
  if (problem != std::errc() || end != digits.end() || source.line < 1)
    badInput("'{}' is not a line of source, such as kernel.py:12", text);
  if (source.file.starts_with("./")) source.file.erase(0, 2);
  return source;
}

bool SourceLine::matches(const Site& site) const {
  return site.line == line &&
         (file.empty() || site.file == file || site.file.ends_with('/' + file));
}

}  // namespace tpusim::isa
