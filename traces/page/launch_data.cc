// The data of one launch for a page: its report, its source lines, its roofline and its compressed
// timeline.
#include <zlib.h>

#include <boost/archive/iterators/base64_from_binary.hpp>
#include <boost/archive/iterators/transform_width.hpp>

#include <algorithm>
#include <set>
#include <sstream>

#include "traces/page/data.h"
#include "traces/render.h"
#include "traces/timeline/work.h"

namespace tpusim::traces {
namespace {

namespace json = boost::json;

/// A page includes only the source lines that are this close to a line with instructions.
constexpr int kContextLines = 4;

/// Compresses text with deflate, and encodes it as base64 without padding.
std::string packed(const std::string& text) {
  std::vector<Bytef> bytes(compressBound(text.size()));
  uLongf size = bytes.size();
  if (compress(bytes.data(), &size, reinterpret_cast<const Bytef*>(text.data()), text.size()) !=
      Z_OK)
    throw std::bad_alloc();  // With room for the worst case, nothing else can go wrong.
  namespace iterators = boost::archive::iterators;
  using Base64 = iterators::base64_from_binary<iterators::transform_width<const Bytef*, 6, 8>>;
  return {Base64(bytes.data()), Base64(bytes.data() + size)};
}

json::array sourcesData(const Timeline& timeline, const SourceReader& read) {
  std::map<std::string, std::set<int>> lines;
  for (const auto& [file, line] : timeline.lines) {
    if (!file.empty()) lines[file].insert(line);
  }
  json::array sources;
  for (const auto& [file, own] : lines) {
    json::array kept;
    std::istringstream text(read(file));
    std::string line;
    for (int number = 1; std::getline(text, line); ++number) {
      const auto near = own.lower_bound(number - kContextLines);
      if (line.ends_with('\r')) line.pop_back();
      if (near != own.end() && *near - kContextLines <= number)
        kept.push_back(json::array{number, line});
    }
    sources.push_back({{"file", file}, {"text", std::move(kept)}});
  }
  return sources;
}

/// Counts what the MXUs executed or, in a kernel that multiplies no matrices, the VPUs. The peak is
/// the rate at which the same instructions would run on units that never paused.
json::object rooflineData(const Report& report, const Timeline& timeline) {
  const isa::Generation& chip = *timeline.chip;
  EnumArray<Row, double> ops{};
  EnumArray<Row, double> cycles{};
  for (const Timeline::Block& block : timeline.blocks) {
    for (const Bundle& bundle : block.bundles) {
      for (const isa::Instruction* instruction : bundle) {
        for (const Use& use : usesOf(chip, *instruction)) {
          const double per_sublane = use.row == Row::kMxu ? 2.0 * chip.mxu.side * chip.mxu.side *
                                                                isa::packingOf(instruction->format)
                                                          : isa::TensorCore::kLanes;
          ops[use.row] += per_sublane * chip.sublanes * static_cast<double>(block.runs);
          cycles[use.row] += static_cast<double>(use.cycles * block.runs);
        }
      }
    }
  }
  const auto chips = static_cast<double>(report.chips.size());
  const double cores = chips * report.cores_per_chip;
  const Row row = ops[Row::kMxu] > 0 ? Row::kMxu : Row::kVpu;
  const double cycles_per_us = 1 / chip.microseconds(1);
  const double ops_per_cycle = ops[row] / std::max(cycles[row], 1.0) * lanesOf(chip, row) * cores;
  const double bytes_per_cycle =
      std::max({chip.dma.read_rate, chip.dma.write_rate, chip.dma.mixed_rate}) * chips;
  return {{"unit", keyOf(row)},
          {"ops", ops[row]},
          {"peak_ops_per_us", ops_per_cycle * cycles_per_us},
          {"peak_bytes_per_us", bytes_per_cycle * cycles_per_us}};
}

int64_t arrayBytesOf(const Timeline& timeline) {
  int64_t bytes = 0;
  for (const isa::Buffer* input : timeline.program->inputs()) bytes += input->payloadBytes();
  for (const isa::Buffer* output : timeline.program->outputs()) bytes += output->payloadBytes();
  return bytes;
}

}  // namespace

json::object launchData(const Recording& recording, const SourceReader& read) {
  const auto& [report, timeline] = recording;
  json::array lines;
  for (const auto& [file, line] : timeline.lines) lines.push_back({{"file", file}, {"line", line}});
  const Summary totals = Totals(timeline).of(timeline.tracks[timeline.slowest_core].items);
  json::parse_options lenient;
  lenient.allow_invalid_utf8 = true;
  const Shape& slice = report.topology.shape();
  return {{"report", json::parse(toJson(report), {}, lenient)},
          {"cycles_per_us", 1 / timeline.chip->microseconds(1)},
          {"lines", std::move(lines)},
          {"sources", sourcesData(timeline, read)},
          {"loads", loadsData(totals.loads)},
          {"steps", totals.steps},
          {"waited", timeline.tracks[timeline.slowest_core].waited},
          {"array_bytes", arrayBytesOf(timeline) * std::ssize(report.chips)},
          {"roofline", rooflineData(report, timeline)},
          {"topology", json::array(slice.begin(), slice.end())},
          {"slices", report.topology.slices()},
          {"timeline", packed(json::serialize(timelineData(timeline)))}};
}

}  // namespace tpusim::traces
