// Prints a report as text, section by section. render.h shows a sample.
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <regex>

#include "traces/render.h"

namespace tpusim::traces {
namespace {

constexpr int kBarWidth = 24;
constexpr size_t kLinesShown = 4;
constexpr size_t kAdviceShown = 3;

std::string bar(double share) {
  const long filled = std::clamp(std::lround(share * kBarWidth), 0L, long{kBarWidth});
  return fmt::format("{:#<{}}{:.<{}} {:3.0f}%", "", filled, "", kBarWidth - filled, 100 * share);
}

double shareOf(int64_t part, int64_t whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

std::string shortLocation(const std::string& location) {
  return std::filesystem::path(location).filename();
}

std::string rewritesText(std::span<const Rewrite> rewrites, size_t most) {
  static const std::regex kFolder(R"(\S*/)");
  std::string rows;
  for (const Rewrite& rewrite : rewrites.first(std::min(rewrites.size(), most))) {
    rows +=
        fmt::format("    {}: {}, {} instructions in {} cycles of their own\n",
                    shortLocation(rewrite.location), std::regex_replace(rewrite.what, kFolder, ""),
                    withCommas(rewrite.instructions), withCommas(rewrite.cycles));
  }
  return rewrites.size() <= most ? rows
                                 : fmt::format("{}    and {} more\n", rows, rewrites.size() - most);
}

std::string layoutsText(const Report& report) {
  if (!report.layout_search) return "";
  const auto& [saved, lines] = *report.layout_search;
  if (saved == 0) return "Layouts\n  none were found that beat Mosaic's\n";
  std::string text = fmt::format("Layouts\n  the search saved {} cycles ({:.1f}%) of Mosaic's\n",
                                 withCommas(saved), 100 * shareOf(saved, report.cycles + saved));
  for (const LineCycles& line : std::span(lines).first(std::min(lines.size(), kLinesShown))) {
    if (line.cycles > 0)
      text += fmt::format("    {}: {}\n", shortLocation(line.location), withCommas(line.cycles));
  }
  return text;
}

std::string overheadsText(const Report& report) {
  std::string rows;
  for (const isa::Cause cause : kOverheads) {
    const Overhead& overhead = report.overhead[cause];
    if (overhead.instructions == 0) continue;
    const int64_t cycles = overhead.cycles.value_or(0);
    rows += fmt::format("  {:<9} {} instructions add {} cycles ({:.1f}%)\n", isa::nameOf(cause),
                        withCommas(overhead.instructions), withCommas(cycles),
                        100 * shareOf(cycles, report.cycles));
    if (cause == isa::Cause::kCompat) rows += rewritesText(report.rewrites, report.rewrites.size());
    if (cause == isa::Cause::kRelayout) rows += rewritesText(report.relayouts, kLinesShown);
  }
  return "Overheads\n" + (rows.empty() ? "  none\n" : rows);
}

std::string adviceText(const Report& report) {
  if (!report.advice)
    return "Advice\n  not tried, as the kernel is large: ask for `report.advice`, or add "
           "--advice\n";
  std::string text = report.advice->empty() ? "" : "Advice\n";
  for (const Advice& item :
       std::span(*report.advice).first(std::min(report.advice->size(), kAdviceShown))) {
    text += fmt::format("  saves {:.0f}% ({} cycles) at {}\n    {}\n",
                        100 * report.shareOf(item.saves_cycles), withCommas(item.saves_cycles),
                        shortLocation(item.location), item.message);
  }
  return text;
}

/// The section on the kernel's own data movement. Relayouts are listed among the overheads.
std::string movementsText(const Report& report) {
  std::vector<Rewrite> own;
  std::ranges::copy_if(report.movements, std::back_inserter(own), [&](const Rewrite& one) {
    return !one.what.starts_with("relayout") && report.shareOf(one.cycles) >= 0.01;
  });
  return own.empty() ? "" : "Data movement\n" + rewritesText(own, kLinesShown);
}

/// The section on stalls. It leaves out reasons that take under 1% of the launch.
std::string stallsText(const Report& report) {
  std::vector<StallReason> reasons;
  for (const StallReason reason : all<StallReason>()) {
    if (report.shareOf(report.stalls[reason]) >= 0.01) reasons.push_back(reason);
  }
  std::ranges::sort(reasons, {},
                    [&](StallReason reason) { return std::pair(-report.stalls[reason], reason); });
  std::string text = reasons.empty() ? "" : "Stalls\n";
  for (const StallReason reason : reasons)
    text += fmt::format("  {:3.0f}%      for {}\n", 100 * report.shareOf(report.stalls[reason]),
                        phraseOf(reason));
  return text;
}

std::string memoryText(const Report& report) {
  std::string text =
      fmt::format("Memory\n  VMEM      {} of {}\n", sizeText(report.vmem.peakBytes()),
                  sizeText(report.vmem.limit_bytes));
  for (const BufferUse& buffer : report.vmem.buffers) {
    text += fmt::format("    {:<10}{} x {}", buffer.name, buffer.copies, sizeText(buffer.bytes));
    if (buffer.padding_bytes > 0)
      text += fmt::format(", {:.0f}% padding", 100 * shareOf(buffer.padding_bytes, buffer.bytes));
    text += buffer.at_peak ? "\n" : ", in the space of other buffers\n";
  }
  if (!report.smem.buffers.empty())
    text += fmt::format("  SMEM      {} of {}\n", sizeText(report.smem.peakBytes()),
                        sizeText(report.smem.limit_bytes));
  return text + fmt::format("  HBM       {} read, {} written\n", sizeText(report.hbm_read_bytes),
                            sizeText(report.hbm_written_bytes));
}

std::string nameOfEnd(int chip) { return chip == isa::kDcn ? "DCN" : fmt::format("chip {}", chip); }

std::string coresText(const Report& report) {
  const auto counted = [](int count, std::string_view noun) {
    return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
  };
  if (report.sparse_cores == 0) return counted(report.cores_per_chip, "core");
  return fmt::format("{}{} of SparseCores", report.uses_tensor_core ? "a TensorCore and " : "",
                     counted(report.cores_per_chip - (report.uses_tensor_core ? 1 : 0), "subcore"));
}

/// The section on chips, cores and links. It is empty for a launch on one core.
std::string chipsText(const Report& report) {
  const std::string cores = coresText(report);
  if (report.chips.size() <= 1)
    return report.cores_per_chip > 1
               ? fmt::format("Chip\n  {} {}\n", cores,
                             report.sparse_cores > 0 ? "run the kernel" : "share the grid")
               : "";
  const int64_t fastest = std::ranges::min(report.chips, {}, &ChipUse::cycles).cycles;
  std::string text = fmt::format(
      "Chips\n  used      {} of {}, with {} each\n  slowest   chip {} at ({}), {} cycles after the "
      "fastest\n",
      withCommas(std::ssize(report.chips)), report.topology.str(), cores, report.slowest_chip,
      fmt::join(report.topology.coordinatesOf(report.slowest_chip), ", "),
      withCommas(report.cycles - fastest));
  if (report.links.empty()) return text;
  const LinkUse& busiest = report.links.front();
  text += fmt::format("  sent      {} over ICI", sizeText(report.ici.sent_bytes));
  if (report.dcn.sent_bytes > 0)
    text += fmt::format(", {} over DCN", sizeText(report.dcn.sent_bytes));
  return text + fmt::format(", on {} links\n  busiest   link from {} to {}: {}, {:.0f}% busy\n",
                            withCommas(std::ssize(report.links)), nameOfEnd(busiest.link.source),
                            nameOfEnd(busiest.link.target), sizeText(busiest.bytes),
                            100 * report.shareOf(busiest.busy_cycles));
}

std::string accuracyText(const Report& report) {
  if (report.sparse_cores > 0)
    return "\nThe cycles of a SparseCore's kernel have not been checked against a chip.\n";
  const isa::Accuracy accuracy = report.accuracy.value_or(isa::Accuracy{});
  const std::string_view operands = report.operand_type == isa::OperandType::kWide
                                        ? "16- and 32-bit"
                                        : isa::nameOf(report.operand_type);
  if (accuracy.measurements == 0) {
    return fmt::format("\nNo time measured on a real {} with {} operands backs these cycles.\n",
                       report.device, operands);
  }
  return fmt::format(
      "\nError against {} times measured on a real {} with {} operands: median {:.1f}%, 90th "
      "percentile {:.1f}%.\n",
      accuracy.measurements, report.device, operands, accuracy.median_percent,
      accuracy.p90_percent);
}

}  // namespace

std::string sizeText(int64_t bytes) {
  constexpr std::string_view kUnits[] = {"KiB", "MiB", "GiB", "TiB"};
  if (bytes < 1024) return fmt::format("{} B", bytes);
  double size = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; size >= 1024 && unit + 1 < std::size(kUnits); ++unit) size /= 1024;
  return fmt::format("{:.4g} {}", size, kUnits[unit]);
}

std::string withCommas(int64_t number) {
  return fmt::format("{}{}", number < 0 ? "-" : "", fmt::group_digits(std::abs(number)));
}

std::string toText(const Report& report) {
  const std::optional<Unit> bound = report.bound();
  std::string text =
      fmt::format("{} on {}: {:.2f} us, {} cycles, bound by {}\n\n{}Units busy\n", report.kernel,
                  report.device, report.time_us, withCommas(report.cycles),
                  bound ? nameOf(*bound) : "latency", adviceText(report));
  for (const Unit unit : all<Unit>()) {
    if (report.busy_cycles[unit] > 0)
      text += fmt::format("  {:<9} {}\n", nameOf(unit), bar(report.utilization(unit)));
  }
  text += stallsText(report) + chipsText(report) + overheadsText(report) + movementsText(report) +
          layoutsText(report) + memoryText(report) + "Cycles by line\n";
  for (const LineCycles& line :
       std::span(report.lines).first(std::min(report.lines.size(), kLinesShown))) {
    text += fmt::format("  {:3.0f}%      {}\n", 100 * shareOf(line.cycles, report.cycles),
                        shortLocation(line.location));
  }
  for (const Warning& warning : report.warnings) {
    text +=
        fmt::format("Warning ({}) at {}: {}\n", warning.code, warning.location, warning.message);
  }
  text += accuracyText(report);
  if (!report.assumed.empty()) {
    text += fmt::format("{} figures of {} are assumed; `assumed` in the full report names them.\n",
                        report.assumed.size(), report.device);
  }
  return text;
}

}  // namespace tpusim::traces
