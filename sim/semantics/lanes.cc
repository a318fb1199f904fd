#include "sim/semantics/lanes.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

namespace tpusim::sim {
namespace {

using isa::Opcode;

void clear(Destination out) { std::fill_n(out.words, out.size, 0); }

void runningResults(const isa::Instruction& scan, const uint32_t* values, const uint32_t* mask,
                    std::span<uint32_t> out) {
  const isa::Alu alu = scan.info().alu;
  std::optional<uint32_t> running;
  for (size_t lane = 0; lane < out.size(); ++lane) {
    if (mask[lane])
      running = running ? isa::evaluate(alu, scan.format, *running, values[lane]) : values[lane];
    out[lane] = running.value_or(alu == isa::Alu::kAdd ? 0 : values[lane]);
  }
}

void countOccurrences(bool marks_last, const uint32_t* values, const uint32_t* mask,
                      std::span<uint32_t> out) {
  for (size_t lane = 0; lane < out.size(); ++lane) {
    uint32_t before = 0;
    uint32_t after = 0;
    for (size_t other = 0; mask[lane] && other < out.size(); ++other) {
      if (other != lane && mask[other] && values[other] == values[lane])
        ++(other < lane ? before : after);
    }
    out[lane] = marks_last ? static_cast<uint32_t>(mask[lane] && after == 0) : before + 1;
  }
}

/// A word whose unsigned order is that of the values. Floats are assumed to be in IEEE's total
/// order.
uint32_t sortKeyOf(isa::Format format, uint32_t value) {
  if (format == isa::Format::kU32) return value;
  return format == isa::Format::kF32 && (value & isa::kSignBit) ? ~value : value ^ isa::kSignBit;
}

void sortLanes(const isa::Instruction& sort, const uint32_t* values, const uint32_t* mask,
               std::span<uint32_t> out) {
  const uint32_t flip = sort.operands.back().value != 0 ? ~0U : 0;
  std::iota(out.begin(), out.end(), 0);
  std::ranges::sort(out, {}, [&](uint32_t lane) {
    return std::tuple(mask[lane] == 0, mask[lane] ? sortKeyOf(sort.format, values[lane]) ^ flip : 0,
                      lane);
  });
}

bool isInBuffer(const Index& index, const Shape& shape) {
  return std::ranges::equal(index, shape,
                            [](int64_t at, int64_t size) { return at >= 0 && at < size; });
}

/// How many elements after the run are in the same row, of both the box and the buffer, and can be
/// read with it.
int64_t roomAfter(const LaneRun& run, const Box& box) {
  if (!run.is_inside) return 0;
  const int64_t column = run.first.back() + run.count;
  return std::min({roundUp(column, isa::TensorCore::kLanes), box.start.back() + box.size.back(),
                   box.buffer().type.shape.back()}) -
         column;
}

}  // namespace

void spreadDigits(uint64_t digits, Destination out) {
  clear(out);
  for (int lane = 0; lane < isa::VectorSubcore::kMostLanes; ++lane)
    out.words[lane] = digits >> 4 * lane & 15;
}

void permuteLanes(const uint32_t* values, const uint32_t* numbers, int lanes, Destination out) {
  clear(out);
  for (int lane = 0; lane < lanes; ++lane) {
    const uint32_t number = numbers[lane];
    out.words[lane] = values[std::cmp_less(number, lanes) ? number : number % lanes];
  }
}

void scanLanes(const isa::Instruction& scan, const uint32_t* values, const uint32_t* mask,
               Destination out) {
  clear(out);
  const std::span lanes(out.words, scan.operands[2].value);
  switch (scan.opcode) {
    case Opcode::kVScanCount:
    case Opcode::kVScanLast:
      return countOccurrences(scan.opcode == Opcode::kVScanLast, values, mask, lanes);
    case Opcode::kVSort: return sortLanes(scan, values, mask, lanes);
    default: return runningResults(scan, values, mask, lanes);
  }
}

LaneAccess laneAccessOf(const isa::Instruction& access, CoreView core, const uint32_t* mask,
                        const uint32_t* positions) {
  const isa::LaneOperands operands = isa::laneOperandsOf(access);
  LaneAccess found{core.boxOf(operands.box)};
  const Box& box = found.box;
  const int64_t elements = *std::ranges::min_element(box.size) > 0 ? product(box.size) : 0;
  if (!mask && !positions && elements > 0 && isInBuffer(box.start, box.buffer().type.shape)) {
    // Nearly every access is one run from the start of its box.
    LaneRun& run = found.runs.emplace_back(0, 1, box.start, true);
    if (roomAfter(run, box) >= operands.lanes - 1) {
      run.count = operands.lanes;
      return found;
    }
    found.runs.clear();
  }
  int64_t next = 0;
  for (int lane = 0; lane < operands.lanes; ++lane) {
    if (mask && mask[lane] == 0) continue;
    const int64_t position = positions ? static_cast<int32_t>(positions[lane]) : next;
    const bool follows = std::exchange(next, position + 1) == position && !found.runs.empty() &&
                         found.runs.back().lane + found.runs.back().count == lane;
    if (follows && roomAfter(found.runs.back(), box) > 0) {
      ++found.runs.back().count;
      continue;
    }
    LaneRun& run =
        found.runs.emplace_back(lane, 1, box.start, position >= 0 && position < elements);
    if (run.is_inside) {
      std::ranges::transform(unflatten(position, box.size), box.start, run.first.begin(),
                             std::plus());
      run.is_inside = isInBuffer(run.first, box.buffer().type.shape);
    }
    if (!run.is_inside && found.out_of_bounds.empty())
      found.out_of_bounds = fmt::format("element {} of {}", position, box.str());
  }
  return found;
}

void addTo(const Box& box, const Index& first, int count, isa::Format format,
           const uint32_t* codes) {
  const isa::Format arithmetic = isa::isFloat(format) ? format : isa::Format::kS32;
  alignas(64) uint32_t sums[isa::TensorCore::kLanes];
  box.read(first, count, sums);
  for (int i = 0; i < count; ++i)
    sums[i] = isa::evaluate(isa::Alu::kAdd, arithmetic, sums[i], codes[i]) &
              isa::lowBits(isa::bitsOf(format));
  box.write(first, count, sums);
}

}  // namespace tpusim::sim
