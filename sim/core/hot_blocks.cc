#include "sim/core/hot_blocks.h"

#include <algorithm>
#include <ranges>

#include "sim/core/scalar_unit.h"

namespace tpusim::sim {
namespace {

using dataflow::Graph;
using dataflow::MemoryArea;
using isa::Opcode;

/// A part that needs more memory than this would run no faster than the interpreter.
constexpr size_t kMostWorkspaceBytes = size_t{64} << 20;

/// How often to interpret a block before compiling it: until that has taken about as long as
/// compiling will. Returns nothing if the block has too little work to repay the checks of each
/// run.
std::optional<int64_t> runsBeforeCompiling(const isa::Block& block) {
  // These are in units of the time that the interpreter takes for a simple vector instruction.
  constexpr int64_t kLeastWork = 8;
  constexpr int64_t kMultiplyWork = 20;
  constexpr int64_t kCompilingWork = 3;
  int64_t work = 0;
  int64_t compiling = 0;
  for (const isa::Instruction& instruction : block.instructions) {
    if (isa::isScalarSide(instruction.opcode)) continue;
    work += instruction.info().timing == isa::TimingClass::kMatMul ? kMultiplyWork : 1;
    compiling += kCompilingWork;
  }
  return work < kLeastWork ? std::nullopt : std::optional(ceilDiv(compiling, work));
}

AddressRange shifted(AddressRange range, int64_t base) {
  return {base + range.first, base + range.second};
}

/// The lines of a buffer between the first and the last that an area touches.
struct Extent {
  uint32_t buffer;
  AddressRange lines;
  bool is_stored_to;

  auto operator<=>(const Extent&) const = default;
};

bool overlapsAStore(std::span<Extent> extents) {
  std::ranges::sort(extents);
  std::pair<uint32_t, int64_t> end_of_any;
  std::pair<uint32_t, int64_t> end_of_stored;
  for (const Extent& extent : extents) {
    if (std::pair(extent.buffer, extent.lines.first) <
        (extent.is_stored_to ? end_of_any : end_of_stored))
      return true;
    const std::pair end(extent.buffer, extent.lines.second);
    end_of_any = std::max(end_of_any, end);
    if (extent.is_stored_to) end_of_stored = std::max(end_of_stored, end);
  }
  return false;
}

}  // namespace

HotBlocks::HotBlocks(const isa::Program& program, WorkQueue& work, BlockCache* cache)
    : program_(program),
      work_(work),
      cache_(cache),
      key_(work.arithmetic().numerics(), work.threads()) {
  if (cache) blocks_ = cache->find(key_);
  blocks_.resize(program.blocks.size());
}

void HotBlocks::finish() {
  if (cache_) cache_->keep(key_, std::move(blocks_));
}

std::unique_ptr<dataflow::CompiledBlock> HotBlocks::compile(const isa::Block& block) {
  if (!liveness_) liveness_.emplace(program_, work_.arithmetic().chip());
  std::optional<Graph> graph = dataflow::graphOf(block, *liveness_, work_.arithmetic());
  if (!graph) return nullptr;
  auto compiled = std::make_unique<dataflow::CompiledBlock>(std::move(*graph), work_.arithmetic(),
                                                            work_.threads());
  if (compiled->largestWorkspaceBytes() > kMostWorkspaceBytes) return nullptr;
  // The interpreter can share out the products of a block that does not split.
  if (compiled->parts() == 1 && work_.threads() > 1 && compiled->graph().isMostlyProducts())
    return nullptr;
  return compiled;
}

bool HotBlocks::prepare(const CoreParts& core) {
  BlockCache::Block& block = blocks_[core.state.block];
  const isa::Block& source = program_.blocks[core.state.block];
  if (block.runs == 1) block.compiled_after = runsBeforeCompiling(source);
  if (block.runs++ == block.compiled_after) block.compiled = compile(source);
  if (!block.compiled) return false;
  const Graph& graph = block.compiled->graph();
  const auto isDefined = [&](isa::Operand reg) { return core.checker.isDefined(reg); };
  const auto isOutOfBounds = [&](const isa::Instruction* load) {
    return core.out_of_bounds.includes(*load);
  };
  return std::ranges::all_of(graph.registers_read, isDefined) &&
         std::ranges::none_of(graph.loads_by_site, isOutOfBounds) &&
         rehearseScalarSide(graph, core) && areAccessesSafe(graph, core);
}

bool HotBlocks::rehearseScalarSide(const Graph& graph, const CoreParts& core) {
  CoreState& state = core.state;
  const boost::container::small_vector<uint32_t, 64> registers(state.scalars.begin(),
                                                               state.scalars.end());
  boost::container::small_vector<std::pair<uint32_t*, uint32_t>, 16> overwritten;
  const auto rehearse = [&](const dataflow::ScalarStep& step) {
    if (!step.instruction) {
      scalars_.push_back(state.read(step.captured));
      return true;
    }
    const isa::Instruction& instruction = *step.instruction;
    if (instruction.opcode == Opcode::kCheckLoad) return passes(instruction, program_, state);
    if (instruction.opcode == Opcode::kSLoad || instruction.opcode == Opcode::kSStore) {
      const uint32_t buffer = instruction.operands[isa::kBuffer].value;
      const int64_t element = state.elementOf(instruction);
      if (!state.memory[buffer].has(element)) return false;
      uint32_t& word = state.memory[buffer].word(element);
      if (instruction.opcode == Opcode::kSStore) {
        overwritten.emplace_back(&word, word);
      } else if (!core.checker.isDefined(buffer, AddressRange{element, element + 1})) {
        return false;
      }
    }
    executeScalar(instruction, state, core.out_of_bounds);
    return true;
  };
  scalars_.clear();
  const bool is_safe = std::ranges::all_of(graph.scalar_side, rehearse);
  for (const auto& [word, old] : std::views::reverse(overwritten)) *word = old;
  std::ranges::copy(registers, state.scalars.begin());
  return is_safe;
}

int64_t HotBlocks::baseOf(const MemoryArea& area) const {
  return area.base ? static_cast<int32_t>(scalars_[*area.base]) : 0;
}

bool HotBlocks::areAccessesSafe(const Graph& graph, const CoreParts& core) const {
  boost::container::small_vector<Extent, 16> extents;
  for (const MemoryArea& area : graph.memory) {
    const int64_t base = baseOf(area);
    const AddressRange lines = shifted(area.extent, base);
    if (lines.first < 0 || lines.second > core.state.memory[area.buffer].size()) return false;
    for (const AddressRange& range : area.read) {
      if (!core.checker.isDefined(area.buffer, shifted(range, base))) return false;
    }
    extents.push_back({area.buffer, lines, area.is_stored_to});
  }
  return !overlapsAStore({extents.data(), extents.size()});
}

void HotBlocks::runVectorSide(const CoreParts& core) {
  const dataflow::CompiledBlock& compiled = *blocks_[core.state.block].compiled;
  const Graph& graph = compiled.graph();
  if (std::ssize(workspaces_) < compiled.parts()) workspaces_.resize(compiled.parts());
  for (int part = 0; part < compiled.parts(); ++part) compiled.reserve(part, workspaces_[part]);
  areas_.resize(graph.areas);
  for (const MemoryArea& area : graph.memory) {
    areas_[area.number] = core.state.memory[area.buffer].line(baseOf(area) + area.extent.first);
    for (const AddressRange& range : area.written)
      core.checker.define(area.buffer, shifted(range, baseOf(area)));
  }
  // No step writes to the area of an operand.
  for (const auto& [operand, number] : graph.operands)
    areas_[number] = const_cast<uint32_t*>(core.vectors.read(operand));
  for (const auto& [reg, number] : graph.results) {
    areas_[number] = core.vectors.replace(reg);
    core.checker.define(reg);
  }
  work_.inParts(compiled.parts(),
                [&](int part) { compiled.run(part, {areas_, scalars_}, workspaces_[part]); });
  core.vectors.releaseReplaced();
}

}  // namespace tpusim::sim
