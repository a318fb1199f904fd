#include "isa/generation.h"

#include <fmt/ranges.h>
#include <boost/algorithm/string/predicate.hpp>
#include <boost/locale/encoding_utf.hpp>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <sstream>

#include "isa/device_file.h"
#include "isa/embedded.h"
#include "isa/error.h"
#include "isa/figures.h"
#include "isa/files.h"
#include "isa/topology.h"

namespace tpusim::isa {

/// The files of isa/generations/, defined by the build.
std::span<const EmbeddedFile> generationFiles();

namespace {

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
      const int least = info.pipe == Pipe::kAdder || info.pipe == Pipe::kMultiplier ? 0 : 1;
      chip.interval[timing] = file.number(key + "interval", least, kMaxCycles);
    }
  }
  chip.setup.dma = file.number("setup.dma", 0, kMaxCycles);
  chip.setup.grid_axis = file.number("setup.grid_axis", 0, kMaxCycles);
  chip.megacore = file.flag("core.megacore");
  if (file.has("core.devices_per_chip"))
    chip.devices_per_chip = file.number("core.devices_per_chip", 1, 2);
}

void readTypes(Figures& file, Generation& chip) {
  chip.vpu.features = file.features("vpu.features");
  chip.vpu.integer_multiply = file.flag("vpu.integer_multiply");
  if (file.has("vpu.refines_estimates"))
    chip.vpu.refines_estimates = file.flag("vpu.refines_estimates");
  chip.vpu.packed_integers = file.integers("vpu.packed_integers");
  chip.vpu.conversions = file.pairs("vpu.conversions");
  // Every generation has these, and the emulation of the others builds on them.
  chip.vpu.packed_integers.insert(16);
  chip.vpu.conversions.insert({{Format::kF32, Format::kBf16}, {Format::kBf16, Format::kF32}});
  chip.compat.known = file.pairs("compat.known");
  chip.compat.documented = file.pairs("compat.documented");
  chip.compat.integers_become = file.format("compat.integers_become");
}

void readSummation(Figures& file, Generation& chip, Format format) {
  const std::string key = fmt::format("mxu.summation.{}.", nameOf(format));
  Summation& summation = chip.mxu.summation[format];
  if (file.has(key + "aligned_bits"))
    summation.aligned_bits = file.number(key + "aligned_bits", 0, 40);
  if (summation.aligned_bits == 0) return;
  summation.sum_bits = file.number(key + "sum_bits", 2, 24);
  summation.tail_rule = file.flag(key + "tail_rule");
  summation.joins_halves = file.flag(key + "joins_halves");
}

void readMxu(Figures& file, Generation& chip) {
  auto& mxu = chip.mxu;
  mxu.count = file.number("mxu.count", 1, kMaxUnits);
  mxu.side = file.powerOfTwo("mxu.side", TensorCore::kLanes, 2 * TensorCore::kLanes);
  mxu.queue_depth = file.number("mxu.queue_depth", 32, 4096);
  mxu.accumulators = file.number("mxu.accumulators", 0, 4096);
  mxu.native = file.pairs("mxu.native");
  mxu.transposing_push_factor = file.number("mxu.transposing_push_factor", 1, 64);
  for (const Format format : all<Format>()) {
    const auto interval = [&](std::string_view table, auto side) {
      const std::string key = fmt::format("mxu.{}.{}", table, nameOf(format));
      const bool needed = std::ranges::count(mxu.native, format, side) > 0;
      if (!needed) file.ignore(key);
      return needed ? file.number(key, 1, kMaxCycles) : 0;
    };
    if (format == Format::kNone) continue;
    readSummation(file, chip, format);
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
  chip.memory.vmem_banks = file.powerOfTwo("memory.vmem_banks", chip.sublanes, 1024);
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
  chip.dma.write_latency = std::llround(cycles("write_latency_ns"));
  chip.dma.read_ramp = cycles("read_ramp_ns");
  chip.dma.write_ramp = cycles("write_ramp_ns");
  chip.dma.ramp_bytes = file.number("dma.ramp_kib", 1.0, 1e6) * 1024;
  chip.dma.read_pause = std::llround(cycles("read_pause_ns"));
  chip.dma.cycles_per_piece = cycles("piece_ns");
  chip.dma.free_piece_bytes = file.number("dma.free_piece_kib", 1.0, 1e6) * 1024;
  chip.dma.read_rate = rate("read_gb_per_s");
  chip.dma.write_rate = rate("write_gb_per_s");
  chip.dma.mixed_rate = rate("mixed_gb_per_s");
  chip.dma.local_rate = rate("local_gb_per_s");
  if (file.has("dma.host_gb_per_s")) chip.dma.host_rate = rate("host_gb_per_s");
  chip.dma.regular_semaphores = file.flag("dma.regular_semaphores");
}

void readSparseCore(Figures& file, Generation& chip) {
  if (!file.has("sparse_core.count")) return;
  auto& sparse = chip.sparse_core;
  sparse.count = file.number("sparse_core.count", 0, 16);
  sparse.subcores = file.number("sparse_core.subcores", 1, 64);
  sparse.lanes = file.powerOfTwo("sparse_core.lanes", 2, VectorSubcore::kMostLanes);
  sparse.vmem_bytes = int64_t{1024} * file.number("sparse_core.vmem_kib", 1, 1 << 20);
  sparse.stream_rate = file.number("sparse_core.stream_gb_per_s", 0.001, 1e7) / chip.clock_ghz;
  sparse.granule_bytes = file.number("sparse_core.granule_bytes", 1, 1 << 20);
}

void readLinks(Figures& file, Generation& chip, const std::string& path) {
  const auto rate = [&](const std::string& key) {
    return file.number(key, 0.001, 1e7) / chip.clock_ghz;
  };
  const auto cycles = [&](const std::string& key) {
    return std::llround(file.number(key, 0.0, 1e9) * chip.clock_ghz);
  };
  chip.ici.pod = parseSliceShape(file.word("ici.pod"));
  if (chip.ici.pod.empty()) badInput("{}: ici.pod must be a shape such as \"16x16\"", path);
  chip.ici.wrap_length = file.number("ici.wrap_length", 0, 1024);
  chip.ici.cube = file.number("ici.cube", 0, 1024);
  chip.ici.power_of_two_offsets = file.flag("ici.power_of_two_offsets");
  chip.ici.link_rate = rate("ici.link_gb_per_s");
  chip.ici.hop_latency = cycles("ici.hop_ns");
  chip.ici.copy_latency = cycles("ici.copy_ns");
  chip.ici.signal_latency = cycles("ici.signal_ns");
  chip.dcn.rate = rate("dcn.gb_per_s");
  chip.dcn.latency = cycles("dcn.latency_ns");
}

/// A file that extends a generation describes another chip, so it does not inherit the measured
/// accuracy.
Accuracy readAccuracy(Figures& file, OperandType type) {
  const std::string table =
      type == OperandType::kWide ? "accuracy." : fmt::format("accuracy.{}.", nameOf(type));
  if (!file.hasOwn(table + "measurements")) return {};
  return {file.number(table + "measurements", 1, 1'000'000),
          file.number(table + "median_percent", 0.0, 1e6),
          file.number(table + "p90_percent", 0.0, 1e6)};
}

/// The built-in generation with this name or alias, in any case, or null.
const Generation* builtInNamed(const std::string& wanted) {
  const auto matches = [&](const std::string& name) { return boost::iequals(name, wanted); };
  const std::vector<Generation>& all = builtInGenerations();
  const auto chip = std::ranges::find_if(all, [&](const Generation& it) {
    return matches(it.name) || matches(it.jax_device_kind) ||
           std::ranges::any_of(it.aliases, matches);
  });
  return chip == all.end() ? nullptr : &*chip;
}

/// The text of a built-in generation. Those extend one another by the names of their files, so
/// reading them never asks for an alias.
std::string_view builtInText(const std::string& name) {
  const std::span<const EmbeddedFile> files = generationFiles();
  const auto file = std::ranges::find(files, name, &EmbeddedFile::name);
  if (file != files.end()) return file->contents;
  const Generation* chip = builtInNamed(name);
  if (!chip) badInput("`extends` must name a built-in generation, and '{}' is none", name);
  return builtInText(chip->name);
}

Generation readGeneration(Figures& file, std::string_view text, const std::string& path) {
  file.addFile(text, path);
  // Reports are UTF-8, though a path need not be.
  const std::string stem = std::filesystem::path(path).stem();
  Generation chip{.name = file.setting("name", boost::locale::conv::utf_to_utf<char>(stem)),
                  .aliases = file.settings("aliases")};
  if (chip.name.empty()) badInput("{}: `name` is empty", path);
  if (std::ranges::any_of(chip.name, [](unsigned char c) { return c < ' '; }))
    badInput("{}: `name` must be one line, without control characters", path);
  for (std::string base; !(base = file.setting("extends")).empty();) {
    try {
      file.addFile(builtInText(base), base);
    } catch (const Error& error) {
      throw error.within(path);
    }
  }
  chip.jax_device_kind = file.word("core.jax_device_kind");
  readCore(file, chip);
  readMxu(file, chip);
  readTypes(file, chip);
  readMemory(file, chip);
  readSparseCore(file, chip);
  readLinks(file, chip, path);
  for (const OperandType type : all<OperandType>()) chip.accuracy[type] = readAccuracy(file, type);
  chip.assumed = file.finish();
  return chip;
}

std::string withFigure(const std::string& text, const std::string& key, Figures::Number number) {
  toml::table file = toml::parse(text);
  toml::table* table = &file;
  size_t start = 0;
  for (size_t dot = key.find('.'); dot != std::string::npos;
       start = dot + 1, dot = key.find('.', start))
    table = table->emplace<toml::table>(key.substr(start, dot - start)).first->second.as_table();
  if (number.is_whole) {
    table->insert_or_assign(key.substr(start), static_cast<int64_t>(number.value));
  } else {
    table->insert_or_assign(key.substr(start), number.value);
  }
  return (std::ostringstream() << file).str();
}

}  // namespace

Generation parseGeneration(std::string_view text, const std::string& path) {
  Figures file;
  return readGeneration(file, text, path);
}

std::vector<WhatIf> whatIfsOf(const std::string& name_or_path) {
  const Generation chip = loadGeneration(name_or_path);
  const std::string text = boost::iends_with(name_or_path, ".toml")
                               ? readText(name_or_path)
                               : fmt::format("extends = '{}'", chip.name);
  Figures file;
  readGeneration(file, text, name_or_path);
  std::vector<WhatIf> found;
  for (const auto& [key, usual] : file.numbers()) {
    for (const double factor : {0.5, 2.0}) {
      const double value = usual.is_whole ? std::ceil(usual.value * factor) : usual.value * factor;
      if (value == usual.value || std::ranges::count(chip.assumed, key) == 0) continue;
      WhatIf what_if{key, usual.value, value, withFigure(text, key, {value, usual.is_whole})};
      try {
        parseGeneration(what_if.text, name_or_path);
      } catch (const Error&) {
        continue;
      }
      found.push_back(std::move(what_if));
    }
  }
  return found;
}

std::string_view nameOf(OperandType type) {
  constexpr EnumArray<OperandType, std::string_view> kNames = {
      {"wide", "int8", "fp8", "int4", "fp4"}};
  return kNames[type];
}

OperandType operandTypeOf(Format format) {
  if (bitsOf(format) > 8) return OperandType::kWide;
  if (bitsOf(format) == 8) return isFloat(format) ? OperandType::kFp8 : OperandType::kInt8;
  return isFloat(format) ? OperandType::kFp4 : OperandType::kInt4;
}

std::string_view nameOf(Feature feature) {
  constexpr EnumArray<Feature, std::string_view> kNames = {
      {"bf16_arithmetic", "bf16_functions", "bf16_compare", "bf16_divide", "s16_add",
       "s16_arithmetic", "packed_select", "narrow_casts", "int2", "explicit_copies",
       "sublane_gather", "stochastic_rounding"}};
  return kNames[feature];
}

bool Generation::converts(Format from, Format to) const {
  if (isFloat(from) || isFloat(to)) return vpu.conversions.contains({from, to});
  return vpu.packed_integers.contains(std::min(bitsOf(from), bitsOf(to)));
}

double Generation::peakOps(Format lhs) const {
  if (std::ranges::count(mxu.native, lhs, &FormatPair::first) == 0) return 0;
  return 2e9 * clock_ghz * mxu.count * mxu.side * mxu.side * sublanes * packingOf(lhs) /
         mxu.multiply[lhs];
}

const std::vector<Generation>& builtInGenerations() {
  static const std::vector<Generation> generations = [] {
    std::vector<Generation> parsed;
    for (const EmbeddedFile& file : generationFiles())
      parsed.push_back(parseGeneration(file.contents, std::string(file.name)));
    return parsed;
  }();
  return generations;
}

Generation loadGeneration(const std::string& name_or_path) {
  if (boost::iends_with(name_or_path, ".toml")) {
    return parseGeneration(readText(name_or_path), name_or_path);
  }
  if (const Generation* chip = builtInNamed(name_or_path)) return *chip;
  std::vector<std::string> known;
  std::ranges::transform(builtInGenerations(), std::back_inserter(known), &Generation::name);
  badInput("unknown device '{}': use one of {}, or the path of a .toml device file", name_or_path,
           fmt::join(known, ", "));
}

}  // namespace tpusim::isa
