#include "isa/generation.h"

#include <fmt/ranges.h>
#include <toml++/toml.h>
#include <boost/algorithm/string/predicate.hpp>

#include <algorithm>
#include <bit>
#include <cmath>

#include "isa/embedded.h"
#include "isa/error.h"
#include "isa/files.h"

namespace tpusim::isa {

/// The files of isa/generations/, defined by the build.
std::span<const EmbeddedFile> generationFiles();

namespace {

constexpr int kFormatVersion = 1;
constexpr std::string_view kMarks[] = {"published", "measured", "derived", "fitted", "assumed"};

/// Reads figures by dotted key, and knows which keys of the file nobody asked for.
class Figures {
 public:
  Figures(std::string_view text, std::string_view path) : path_(path) {
    try {
      table_ = toml::parse(text, path);
    } catch (const toml::parse_error& error) {
      badInput("{}:{}: {}", path, error.source().begin.line, error.description());
    }
  }

  /// The value of `key = value` or of `key = { <mark> = value, source = "..." }`.
  const toml::node& figure(const std::string& key) {
    const toml::node& node = plain(key);
    const toml::table* marked = node.as_table();
    if (!marked || marked->contains("assumed")) assumed_.push_back(key);
    if (!marked) return node;
    for (const std::string_view mark : kMarks) {
      if (const toml::node* value = marked->get(mark)) return *value;
    }
    reject(node, key, fmt::format("marked as one of {}", fmt::join(kMarks, ", ")));
  }

  const toml::node& plain(const std::string& key) {
    const toml::node* node = table_.at_path(key).node();
    if (!node) badInput("{}: `{}` is missing", path_, key);
    read_.insert(key);
    return *node;
  }

  bool has(const std::string& key) const { return static_cast<bool>(table_.at_path(key)); }

  template <typename T>
  T as(const toml::node& node, const std::string& key, std::string_view expected) const {
    if (const std::optional<T> value = node.value<T>()) return *value;
    reject(node, key, expected);
  }

  template <typename T>
  T number(const std::string& key, T low, T high) {
    const toml::node& node = figure(key);
    const std::string expected = fmt::format(
        "a {}number from {} to {}", std::is_integral_v<T> ? "whole " : "", low, high);
    const T value = as<T>(node, key, expected);
    if (!(value >= low && value <= high)) reject(node, key, expected);
    return value;
  }

  int powerOfTwo(const std::string& key, int low, int high) {
    const int value = number(key, low, high);
    if (!std::has_single_bit(static_cast<unsigned>(value))) reject(plain(key), key, "a power of 2");
    return value;
  }

  const toml::array& list(const toml::node& node, const std::string& key) const {
    if (!node.is_array()) reject(node, key, "a list");
    return *node.as_array();
  }

  std::set<int> integers(const std::string& key) {
    std::set<int> values;
    for (const toml::node& item : list(figure(key), key)) values.insert(as<int>(item, key, "numbers"));
    return values;
  }

  /// Reads `[[["a", "b"], ["c"]], ...]` as the pairs (a, c), (b, c) and so on.
  std::set<FormatPair> pairs(const std::string& key) {
    const auto format = [&](const toml::node& node) {
      if (const auto known = formatNamed(node.value_or(""))) return *known;
      reject(node, key, "made of format names, such as \"bf16\"");
    };
    std::set<FormatPair> result;
    for (const toml::node& item : list(figure(key), key)) {
      const toml::array& sides = list(item, key);
      if (sides.size() != 2) reject(item, key, "made of pairs of lists");
      for (const toml::node& left : list(sides[0], key)) {
        for (const toml::node& right : list(sides[1], key)) {
          result.emplace(format(left), format(right));
        }
      }
    }
    return result;
  }

  /// Refuses misspelt keys, and returns those that rest on no source.
  std::vector<std::string> finish() {
    rejectUnread(table_, "");
    return assumed_;
  }

  [[noreturn]] void reject(const toml::node& node, const std::string& key,
                           std::string_view expected) const {
    badInput("{}:{}: `{}` must be {}", path_, node.source().begin.line, key, expected);
  }

 private:
  void rejectUnread(const toml::table& table, const std::string& prefix) const {
    for (const auto& [name, node] : table) {
      const std::string key = prefix + std::string(name.str());
      if (read_.contains(key)) continue;
      if (!node.is_table()) badInput("{}:{}: unknown key `{}`", path_, node.source().begin.line, key);
      rejectUnread(*node.as_table(), key + ".");
    }
  }

  std::string path_;
  toml::table table_;
  std::set<std::string> read_;
  std::vector<std::string> assumed_;
};

constexpr int kMaxCycles = 10'000;

void readCore(Figures& file, Generation& chip) {
  chip.clock_ghz = file.number("core.clock_ghz", 0.01, 100.0);
  chip.sublanes = file.powerOfTwo("core.sublanes", 8, 16);
  chip.xlus = file.number("core.xlus", 1, kMaxUnits);
  chip.registers[Kind::kVector] = file.number("registers.vector", 8, 1024);
  chip.registers[Kind::kMask] = file.number("registers.mask", 8, 1024);
  chip.registers[Kind::kScalar] = file.number("registers.scalar", 32, 1024);
  for (const Slot slot : all<Slot>()) {
    chip.slots[slot] = file.number(fmt::format("slots.{}", nameOf(slot)), 1, 64);
  }
  for (const TimingClass timing : all<TimingClass>()) {
    const TimingClassInfo& info = infoOf(timing);
    if (info.name.empty()) continue;
    const std::string key = fmt::format("timing.{}.", info.name);
    chip.latency[timing] = file.number(key + "latency", 1, kMaxCycles);
    const bool by_format = info.pipe == Pipe::kMatPush || info.pipe == Pipe::kMatMul;
    if (info.pipe != Pipe::kNone && !by_format) {
      chip.interval[timing] = file.number(key + "interval", 1, kMaxCycles);
    }
  }
  const std::string bf16 = "vpu.bf16_arithmetic";
  chip.vpu.bf16_arithmetic = file.as<bool>(file.figure(bf16), bf16, "true or false");
  chip.vpu.direct_widening = file.pairs("vpu.direct_widening");
}

void readMxu(Figures& file, Generation& chip) {
  auto& mxu = chip.mxu;
  mxu.count = file.number("mxu.count", 1, kMaxUnits);
  mxu.side = file.powerOfTwo("mxu.side", kLanes, 2 * kLanes);
  mxu.queue_depth = file.number("mxu.queue_depth", 32, 4096);
  mxu.native = file.pairs("mxu.native");
  mxu.transposing_push_factor = file.number("mxu.transposing_push_factor", 1, 64);
  for (const Format format : all<Format>()) {
    const auto interval = [&](std::string_view table, auto side) {
      const std::string key = fmt::format("mxu.{}.{}", table, nameOf(format));
      const bool needed = std::ranges::count(mxu.native, format, side) > 0;
      return needed || file.has(key) ? file.number(key, 1, kMaxCycles) : 0;
    };
    if (format == Format::kNone) continue;
    mxu.multiply[format] = interval("multiply_interval", &FormatPair::first);
    mxu.push[format] = interval("push_interval", &FormatPair::second);
  }
}

void readMemory(Figures& file, Generation& chip) {
  const auto size = [&](const std::string& key, double unit) {
    return std::llround(file.number("memory." + key, 0.001, 1e6) * unit);
  };
  chip.memory.vmem_bytes = size("vmem_mib", 1 << 20);
  chip.memory.scoped_vmem_bytes = size("scoped_vmem_mib", 1 << 20);
  chip.memory.smem_bytes = size("smem_kib", 1 << 10);
  chip.memory.hbm_bytes = size("hbm_gb", 1e9);
  chip.memory.tall_operand_tiles = file.integers("memory.tall_operand_tiles");
  chip.memory.tall_scratch_tiles = file.integers("memory.tall_scratch_tiles");

  const auto rate = [&](const std::string& key) {
    return file.number("dma." + key, 0.001, 1e7) / chip.clock_ghz;
  };
  const auto cycles = [&](const std::string& key) {
    return file.number("dma." + key, 0.0, 1e6) * chip.clock_ghz;
  };
  chip.dma.latency = std::llround(cycles("latency_ns"));
  chip.dma.cycles_per_piece = cycles("piece_ns");
  chip.dma.read_rate = rate("read_gb_per_s");
  chip.dma.write_rate = rate("write_gb_per_s");
  chip.dma.mixed_rate = rate("mixed_gb_per_s");
  chip.dma.local_rate = rate("local_gb_per_s");
}

Generation parseGeneration(std::string_view text, std::string_view path) {
  Figures file(text, path);
  const int version = file.as<int>(file.plain("format"), "format", "a number");
  if (version != kFormatVersion) {
    badInput("{}: this tpusim reads device files of format {}, not {}", path, kFormatVersion, version);
  }
  Generation chip;
  const auto word = [&](const std::string& key) {
    return file.as<std::string>(file.plain(key), key, "a string");
  };
  chip.name = word("name");
  chip.jax_device_kind = word("jax_device_kind");
  if (file.has("aliases")) {
    for (const toml::node& alias : file.list(file.plain("aliases"), "aliases")) {
      chip.aliases.push_back(file.as<std::string>(alias, "aliases", "strings"));
    }
  }
  readCore(file, chip);
  readMxu(file, chip);
  readMemory(file, chip);
  chip.assumed = file.finish();
  return chip;
}

}  // namespace

const std::vector<Generation>& builtInGenerations() {
  static const std::vector<Generation> generations = [] {
    std::vector<Generation> parsed;
    for (const EmbeddedFile& file : generationFiles()) {
      parsed.push_back(parseGeneration(file.contents, file.name));
    }
    return parsed;
  }();
  return generations;
}

Generation loadGeneration(const std::string& name_or_path) {
  if (boost::iends_with(name_or_path, ".toml")) {
    return parseGeneration(readFile(name_or_path), name_or_path);
  }
  const auto matches = [&](const std::string& name) { return boost::iequals(name, name_or_path); };
  std::vector<std::string> known;
  for (const Generation& chip : builtInGenerations()) {
    if (matches(chip.name) || matches(chip.jax_device_kind) ||
        std::ranges::any_of(chip.aliases, matches)) {
      return chip;
    }
    known.push_back(chip.name);
  }
  badInput("unknown device '{}': use one of {}, or the path of a .toml device file", name_or_path,
           fmt::join(known, ", "));
}

}  // namespace tpusim::isa
