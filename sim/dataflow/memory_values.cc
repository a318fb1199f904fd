#include "sim/dataflow/memory_values.h"

#include <algorithm>

namespace tpusim::sim::dataflow {

using Kind = Node::Kind;

/// No VMEM has as many lines, and differences of such numbers still fit in a `Value`.
constexpr int64_t kFarthestLine = 1 << 29;

MemoryValues::Area& MemoryValues::areaOf(const isa::Instruction& access,
                                         std::optional<uint32_t> base) {
  const uint32_t buffer = access.operands[isa::kBuffer].value;
  const auto [entry, is_new] = areas_.try_emplace({buffer, base});
  Area& area = entry->second;
  if (is_new) {
    area.memory = {graph_.areas, buffer, base, {INT64_MAX, INT64_MIN}};
    area.node = graph_.add({.kind = Kind::kArea, .area = graph_.areas++}).node;
  }
  return area;
}

template <typename Visit>
void MemoryValues::forEachLine(const isa::Instruction& access, Area& area, Visit visit) {
  const int64_t base = area.memory.base ? 0 : access.operands[isa::kBase].asSigned();
  auto& [first, end] = area.memory.extent;
  isa::forEachLine(access, [&](int64_t offset, int sublane) {
    first = std::min(first, base + offset);
    end = std::max(end, base + offset + 1);
    visit(base + offset, sublane);
  });
}

Value MemoryValues::load(const isa::Instruction& access, std::optional<uint32_t> base) {
  if (access.operands[isa::kSublanes].value == 0) return zeros_;
  Area& area = areaOf(access, base);
  boost::container::small_vector<Value, MxuArithmetic::kMostSublanes> lines(sublanes_, zeros_);
  forEachLine(access, area, [&](int64_t line, int sublane) {
    const auto stored = area.stored.empty() ? area.stored.end() : area.stored.find(line);
    lines[sublane] = stored != area.stored.end() ? stored->second.value
                                                 : Value{area.node, static_cast<int32_t>(line)};
  });

  const auto isBreak = [](Value line, Value next) {
    return next.node != line.node || next.line != int64_t{line.line} + 1;
  };
  const Value first = lines.front();
  if (std::ranges::adjacent_find(lines, isBreak) == lines.end()) {
    if (first.node != area.node) return first;
    const auto [entry, is_new] = area.loads.try_emplace(first.line);
    if (is_new) {
      entry->second = graph_.add({.kind = Kind::kLoad, .lines = sublanes_, .inputs = {first}}).node;
      area.readers.push_back({{first.line, int64_t{first.line} + sublanes_}, entry->second});
    }
    return {entry->second};
  }
  const Value gathered = graph_.add(
      {.kind = Kind::kGather, .lines = sublanes_, .inputs = {lines.begin(), lines.end()}});
  for (const auto [node, line] : lines) {
    if (node == area.node) area.readers.push_back({{line, int64_t{line} + 1}, gathered.node});
  }
  return gathered;
}

void MemoryValues::store(const isa::Instruction& access, std::optional<uint32_t> base,
                         Value value) {
  if (access.operands[isa::kSublanes].value == 0) return;
  Area& area = areaOf(access, base);
  area.memory.is_stored_to = true;
  forEachLine(access, area, [&](int64_t line, int sublane) {
    area.stored[line] = {{value.node, value.line + sublane}, lines_stored_++};
  });
}

std::vector<MemoryValues::Run> MemoryValues::lastingStores(const Liveness& liveness) {
  std::vector<Run> lines;
  for (auto& [key, area] : areas_) {
    for (const auto& [line, stored] : area.stored) {
      if (liveness.isLive(area.memory.buffer, line))
        lines.push_back({stored.order, &area, {line, line + 1}, stored.value});
    }
  }
  std::ranges::sort(lines, {}, &Run::order);

  std::vector<Run> runs;
  for (const Run& line : lines) {
    if (Run* last = runs.empty() ? nullptr : &runs.back();
        last && last->area == line.area && last->lines.second == line.lines.first &&
        last->value.node == line.value.node &&
        line.value.line - last->value.line == last->lines.second - last->lines.first) {
      ++last->lines.second;
    } else {
      runs.push_back(line);
    }
  }
  return runs;
}

void MemoryValues::addStore(const Run& run) {
  const auto [first, end] = run.lines;
  Node store{.kind = Kind::kStore,
             .lines = static_cast<int>(end - first),
             .inputs = {run.value},
             .target = {run.area->node, static_cast<int32_t>(first)}};
  // The readers are sorted, and none reads more than a vreg.
  const auto& readers = run.area->readers;
  auto reader = std::ranges::upper_bound(readers, first - sublanes_, {},
                                         [](const auto& entry) { return entry.first.first; });
  for (; reader != readers.end() && reader->first.first < end; ++reader) {
    if (reader->first.second > first) store.earlier_readers.push_back(reader->second);
  }
  append(run.area->memory.written, run.lines);
  graph_.add(std::move(store));
}

bool MemoryValues::finish(const Liveness& liveness) {
  for (auto& [key, area] : areas_) {
    if (area.memory.extent.first < -kFarthestLine || area.memory.extent.second > kFarthestLine)
      return false;
    std::ranges::sort(area.readers);
    for (const auto& [lines, reader] : area.readers) append(area.memory.read, lines);
    graph_.nodes[area.node].first_line = static_cast<int32_t>(area.memory.extent.first);
  }
  for (const Run& run : lastingStores(liveness)) addStore(run);
  for (auto& [key, area] : areas_) {
    normalize(area.memory.written);
    graph_.memory.push_back(std::move(area.memory));
  }
  return true;
}

}  // namespace tpusim::sim::dataflow
