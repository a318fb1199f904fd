#include "isa/figures.h"

#include <fmt/ranges.h>

#include <bit>

namespace tpusim::isa {
namespace {

constexpr int kFormatVersion = 1;
constexpr std::string_view kMarks[] = {"published", "measured", "derived", "fitted", "assumed"};

std::string pathOf(const toml::node& node) { return node.source().path ? *node.source().path : ""; }

}  // namespace

void Figures::addFile(std::string_view text, const std::string& path) {
  try {
    files_.push_back(toml::parse(text, path));
  } catch (const toml::parse_error& error) {
    badInput("{}:{}: {}", path, error.source().begin.line, error.description());
  }
  read_.insert({"format", "inherited"});
  const int version = files_.back()["format"].value_or(kFormatVersion);
  if (version != kFormatVersion)
    badInput("{}: this tpusim reads device files of format {}, not {}", path, kFormatVersion,
             version);
  const toml::node* inherited = files_.back().get("inherited");
  if (inherited && inherited->value_or(std::string_view()) != "assumed")
    reject(*inherited, "inherited", "\"assumed\", or left out");
}

void Figures::reject(const toml::node& node, const std::string& key, std::string_view expected) {
  badInput("{}:{}: `{}` must be {}", pathOf(node), node.source().begin.line, key, expected);
}

Figures::Found Figures::find(const std::string& key) const {
  Found found;
  for (const toml::table& file : files_) {
    found.node = file.at_path(key).node();
    if (found.node) break;
    found.is_borrowed |= file.contains("inherited");
  }
  return found;
}

const toml::node& Figures::figure(const std::string& key) {
  const Found found = find(key);
  if (!found.node)
    badInput("{}: `{}` is missing. Give it, or start from a generation with `extends`",
             pathOf(files_.front()), key);
  const toml::table* marked = found.node->as_table();
  if (read_.insert(key).second && (found.is_borrowed || !marked || marked->contains("assumed")))
    assumed_.push_back(key);
  if (!marked) return *found.node;
  for (const std::string_view mark : kMarks) {
    if (const toml::node* value = marked->get(mark)) return *value;
  }
  reject(*found.node, key, fmt::format("marked as one of {}", fmt::join(kMarks, ", ")));
}

const toml::array& Figures::list(const toml::node& node, const std::string& key) const {
  if (!node.is_array()) reject(node, key, "a list");
  return *node.as_array();
}

std::string Figures::setting(const std::string& key, const std::string& otherwise) {
  read_.insert(key);
  const toml::node* node = files_.back().get(key);
  if (node && !node->is_string()) reject(*node, key, "a string");
  return node ? node->value_or(otherwise) : otherwise;
}

std::vector<std::string> Figures::settings(const std::string& key) {
  read_.insert(key);
  std::vector<std::string> values;
  if (const toml::node* node = files_.back().get(key)) {
    for (const toml::node& item : list(*node, key)) values.push_back(item.value_or(std::string()));
  }
  return values;
}

int Figures::powerOfTwo(const std::string& key, int low, int high) {
  const int value = number(key, low, high);
  if (!std::has_single_bit(static_cast<unsigned>(value))) reject(figure(key), key, "a power of 2");
  return value;
}

bool Figures::flag(const std::string& key) {
  if (!figure(key).is_boolean()) reject(figure(key), key, "true or false");
  return figure(key).value_or(false);
}

std::string Figures::word(const std::string& key) {
  if (!figure(key).is_string()) reject(figure(key), key, "a string");
  return figure(key).value_or(std::string());
}

std::set<int> Figures::integers(const std::string& key) {
  std::set<int> values;
  for (const toml::node& item : list(figure(key), key)) {
    if (!item.is_integer()) reject(item, key, "made of whole numbers");
    values.insert(item.value_or(0));
  }
  return values;
}

std::set<Feature> Figures::features(const std::string& key) {
  std::set<Feature> values;
  for (const toml::node& item : list(figure(key), key)) values.insert(named<Feature>(item, key));
  return values;
}

std::set<FormatPair> Figures::pairs(const std::string& key) {
  std::set<FormatPair> result;
  for (const toml::node& item : list(figure(key), key)) {
    const toml::array& sides = list(item, key);
    if (sides.size() != 2) reject(item, key, "made of pairs of lists");
    for (const toml::node& left : list(sides[0], key)) {
      for (const toml::node& right : list(sides[1], key))
        result.emplace(named<Format>(left, key), named<Format>(right, key));
    }
  }
  return result;
}

void Figures::rejectUnread(const toml::table& table, const std::string& prefix) const {
  for (const auto& [name, node] : table) {
    const std::string key = prefix + std::string(name.str());
    if (read_.contains(key)) continue;
    const auto below = read_.lower_bound(key + ".");
    if (!node.is_table() || below == read_.end() || !below->starts_with(key + ".")) {
      badInput("{}:{}: unknown key `{}`", pathOf(node), node.source().begin.line, key);
    }
    rejectUnread(*node.as_table(), key + ".");
  }
}

std::vector<std::string> Figures::finish() {
  rejectUnread(files_.front(), "");
  return assumed_;
}

}  // namespace tpusim::isa
