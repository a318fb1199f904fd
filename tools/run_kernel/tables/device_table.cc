// `--list-devices`: the figures of each generation and the matmuls that it runs, as a table or as
// JSON.
#include <boost/json.hpp>

#include <algorithm>
#include <functional>

#include "isa/error.h"
#include "isa/generation.h"
#include "tools/run_kernel/tables/tables.h"

namespace tpusim::cli {
namespace {

using isa::Format;
using isa::Generation;

/// Pallas refuses unsigned operands, so the table leaves them out.
bool isShown(Format format) { return isa::isFloat(format) || isa::isSigned(format); }

std::string matmulCell(const Generation& chip, isa::FormatPair pair) {
  if (chip.mxu.native.contains(pair)) return fmt::format("{:.0f}", chip.peakOps(pair.first) / 1e12);
  if (chip.compat.known.contains(pair)) return "compat";
  return chip.compat.documented.contains(pair) ? "compat?" : "-";
}

}  // namespace

std::vector<std::string> devicesFor(const std::string& device) {
  if (!device.empty()) return {device};
  std::vector<std::string> names;
  std::ranges::transform(isa::builtInGenerations(), std::back_inserter(names), &Generation::name);
  return names;
}

std::string markdownTable(const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths(rows[0].size(), 2);
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const auto& row : rows) {
    text += fmt::format("| {:<{}} |", row[0], widths[0]);
    for (size_t i = 1; i < row.size(); ++i) text += fmt::format(" {:>{}} |", row[i], widths[i]);
    text += '\n';
    if (&row != rows.data()) continue;
    for (size_t i = 0; i < row.size(); ++i)
      text += fmt::format("|{:-<{}}{}", "", widths[i] + 1, i == 0 ? '-' : ':');
    text += "|\n";
  }
  return text;
}

std::string deviceTable(const std::vector<std::string>& devices) {
  std::vector<Generation> chips;
  std::ranges::transform(devices, std::back_inserter(chips), isa::loadGeneration);
  std::vector<std::vector<std::string>> rows;
  const auto addRow = [&](const std::string& label, auto&& cell) {
    auto& row = rows.emplace_back(1, label);
    for (const Generation& chip : chips) row.push_back(fmt::format("{}", std::invoke(cell, chip)));
  };
  addRow("Per TensorCore", &Generation::name);
  addRow("Clock, GHz", &Generation::clock_ghz);
  addRow("MXUs x side", [](const Generation& chip) {
    return fmt::format("{}x{}", chip.mxu.count, chip.mxu.side);
  });
  addRow("Sublanes", &Generation::sublanes);
  addRow("VMEM, MiB", [](const Generation& chip) { return chip.memory.vmem_bytes >> 20; });
  addRow("HBM read, GB/s", [](const Generation& chip) {
    return fmt::format("{:.0f}", chip.dma.read_rate * chip.clock_ghz);
  });
  addRow("bf16 on the VPU", [](const Generation& chip) {
    return chip.vpu.features.contains(isa::Feature::kBf16Arithmetic) ? "yes" : "compat";
  });
  addRow("Assumed figures", [](const Generation& chip) { return chip.assumed.size(); });
  for (const Format lhs : all<Format>()) {
    for (const Format rhs : all<Format>()) {
      // Each type with itself, and as the weights of bf16.
      if (!isShown(rhs) || (lhs != rhs && lhs != Format::kBf16) || isa::bitsOf(rhs) < 4 ||
          (!isa::isFloat(rhs) && isa::bitsOf(rhs) > 8))
        continue;
      addRow(fmt::format("{} x {}", isa::nameOf(lhs), isa::nameOf(rhs)),
             [&](const Generation& chip) { return matmulCell(chip, {lhs, rhs}); });
    }
  }
  return markdownTable(rows) +
         "\nA number is a native matmul's peak, in 10^12 operations a second. `compat`: the real "
         "compiler emulates\n"
         "it. `compat?`: its documentation says that it may. `-`: only `--compat all` runs it.\n";
}

std::string deviceJson(const std::vector<std::string>& devices) {
  namespace json = boost::json;
  json::array objects;
  for (const std::string& device : devices) {
    const Generation chip = isa::loadGeneration(device);
    json::array matmuls;
    for (const auto& [lhs, rhs] : chip.mxu.native) {
      matmuls.push_back({{"lhs", std::string(isa::numpyNameOf(lhs))},
                         {"rhs", std::string(isa::numpyNameOf(rhs))},
                         {"ops_per_second", chip.peakOps(lhs)}});
    }
    objects.push_back({{"name", chip.name},
                       {"jax_device_kind", chip.jax_device_kind},
                       {"clock_ghz", chip.clock_ghz},
                       {"sublanes", chip.sublanes},
                       {"mxus", chip.mxu.count},
                       {"mxu_side", chip.mxu.side},
                       {"accumulators", chip.mxu.accumulators},
                       {"vmem_bytes", chip.memory.vmem_bytes},
                       {"smem_bytes", chip.memory.smem_bytes},
                       {"hbm_bytes", chip.memory.hbm_bytes},
                       {"matmuls", matmuls},
                       {"assumed", json::value_from(chip.assumed)}});
  }
  return json::serialize(json::object{{"schema", 1}, {"devices", objects}}) + "\n";
}

}  // namespace tpusim::cli
