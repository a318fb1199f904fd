// The reader of device files.
#pragma once

#include <toml++/toml.h>

#include <deque>
#include <map>
#include <set>
#include <string>

#include "isa/error.h"
#include "isa/generation.h"

namespace tpusim::isa {

/// Reads figures by dotted key, from a file or else from those that it extends. A figure is
/// `key = value` or `key = { <mark> = value, source = "..." }`. Errors name the file and the line.
class Figures {
 public:
  /// Adds a file. Each file after the first is the one that the previous file `extends`.
  void addFile(std::string_view text, const std::string& path);

  bool has(const std::string& key) const { return find(key).node != nullptr; }
  /// Whether the first file has the key itself.
  bool hasOwn(const std::string& key) const {
    return files_.front().at_path(key).node() != nullptr;
  }
  /// Accepts a key that this chip has no use for.
  void ignore(const std::string& key) { read_.insert(key); }
  /// A setting of the last file added, which takes no mark.
  std::string setting(const std::string& key, const std::string& otherwise = "");
  std::vector<std::string> settings(const std::string& key);

  template <typename T>
  T number(const std::string& key, T low, T high) {
    const toml::node& node = figure(key);
    const std::optional<T> value = node.is_number() ? node.value<T>() : std::nullopt;
    if (value && *value >= low && *value <= high) {
      numbers_[key] = {static_cast<double>(*value), std::is_integral_v<T>};
      return *value;
    }
    reject(
        node, key,
        fmt::format("a {}number from {} to {}", std::is_integral_v<T> ? "whole " : "", low, high));
  }
  int powerOfTwo(const std::string& key, int low, int high);
  bool flag(const std::string& key);
  std::string word(const std::string& key);
  Format format(const std::string& key) { return named<Format>(figure(key), key); }
  std::set<int> integers(const std::string& key);
  std::set<Feature> features(const std::string& key);
  /// Reads `[[["a", "b"], ["c"]], ...]` as the pairs (a, c), (b, c) and so on.
  std::set<FormatPair> pairs(const std::string& key);

  struct Number {
    double value;
    bool is_whole;
  };
  /// The numbers that have been read so far, by key.
  const std::map<std::string, Number>& numbers() const { return numbers_; }

  /// Throws if a file has a key that nothing has read, which is probably misspelt. Returns the keys
  /// of the assumed figures.
  std::vector<std::string> finish();

 private:
  struct Found {
    const toml::node* node = nullptr;
    /// Whether it is inherited through a file that says `inherited = "assumed"`.
    bool is_borrowed = false;
  };

  Found find(const std::string& key) const;
  const toml::node& figure(const std::string& key);
  const toml::array& list(const toml::node& node, const std::string& key) const;
  void rejectUnread(const toml::table& table, const std::string& prefix) const;
  [[noreturn]] static void reject(const toml::node& node, const std::string& key,
                                  std::string_view expected);

  template <typename Enum>
  static Enum named(const toml::node& node, const std::string& key) {
    std::string names;
    for (const Enum value : all<Enum>()) {
      if (nameOf(value).empty()) continue;
      if (nameOf(value) == node.value_or(std::string_view())) return value;
      names += fmt::format("{}{}", names.empty() ? "" : ", ", nameOf(value));
    }
    reject(node, key, "made of these names: " + names);
  }

  std::deque<toml::table> files_;
  std::set<std::string> read_;
  std::vector<std::string> assumed_;
  std::map<std::string, Number> numbers_;
};

}  // namespace tpusim::isa
