#include "isa/program.h"

#include <fmt/format.h>

#include <algorithm>

namespace tpusim::isa {
namespace {

std::vector<const Buffer*> orderedBy(const std::vector<Buffer>& buffers, int Buffer::* position) {
  std::vector<const Buffer*> found;
  for (const Buffer& buffer : buffers) {
    if (buffer.*position >= 0) found.push_back(&buffer);
  }
  std::ranges::sort(found, {}, position);
  return found;
}

struct SubcorePlace {
  int sparse_core;
  int subcore;
};

SubcorePlace placeOf(const Program& program, int core) {
  const int first = program.subcores.tensor_cores;
  const int per_sparse_core = (program.cores - first) / program.subcores.sparse_cores;
  return {(core - first) / per_sparse_core, (core - first) % per_sparse_core};
}

}  // namespace

std::string Site::location() const {
  return file.empty() ? "an unknown line" : fmt::format("{}:{}", file, line);
}

std::vector<const Buffer*> Program::inputs() const { return orderedBy(buffers, &Buffer::input); }
std::vector<const Buffer*> Program::outputs() const { return orderedBy(buffers, &Buffer::output); }

bool Program::isVectorSubcore(int core) const {
  return isSubcore(core) && placeOf(*this, core).subcore < subcores.vector_subcores;
}

int Program::holderOf(const Buffer& buffer, int core) const {
  if (buffer.space == Space::kHbm) return 0;
  if (!isSubcore(core)) return core;
  // A subcore's only buffers in `kVmem` are internal ones, such as its spills.
  if (buffer.space == Space::kVmem)
    return subcores.tensor_cores > 0 && buffer.role != Role::kInternal ? 0 : core;
  const int first = core - placeOf(*this, core).subcore;
  if (buffer.space == Space::kSharedVmem) return first;
  return buffer.of_scalar_subcore ? first + subcores.vector_subcores : core;
}

int Program::instancesOf(const Buffer& buffer) const {
  int instances = 0;
  for (int core = 0; core < cores; ++core) instances += holderOf(buffer, core) == core ? 1 : 0;
  return instances;
}

std::string Program::nameOfCore(int core) const {
  if (!isForSparseCores()) return fmt::format("core {}", core);
  if (!isSubcore(core)) return "the TensorCore";
  const auto [sparse_core, subcore] = placeOf(*this, core);
  if (!isVectorSubcore(core)) return fmt::format("SparseCore {}, scalar subcore", sparse_core);
  return fmt::format("SparseCore {}, subcore {}", sparse_core, subcore);
}

bool Program::contains(Opcode opcode) const {
  return std::ranges::any_of(blocks, [&](const Block& block) {
    return std::ranges::count(block.instructions, opcode, &Instruction::opcode) > 0;
  });
}

std::string Program::locationOf(uint32_t site) const {
  if (sites.empty()) return Site().location();
  const auto first = std::ranges::find_if(sites, [](const Site& it) { return it.line > 0; });
  return (sites[site].line > 0 || first == sites.end() ? sites[site] : *first).location();
}

bool Program::communicates() const {
  return contains(Opcode::kDmaRemote) || contains(Opcode::kSignalRemote);
}

LaneOperands laneOperandsOf(const Instruction& access) {
  const Operand* first = access.operands.data();
  const Operand* mask = first + access.operands.size() - 3;
  const bool stores = isLaneStore(access.opcode);
  return {.box = {first[1].value, {first + 2, stores ? mask - 1 : mask}},
          .value = stores ? mask[-1] : Operand(),
          .mask = mask[0],
          .positions = mask[1],
          .lanes = mask[2].asSigned()};
}

DmaOperands dmaOperandsOf(const Program& program, const Instruction& dma) {
  const Operand* next = dma.operands.data();
  const auto box = [&] {
    const BoxOperands result{next->value,
                             {next + 1, 2 * program.buffers[next->value].type.shape.size()}};
    next += 1 + result.bounds.size();
    return result;
  };
  const BoxOperands source = box();
  const BoxOperands target = box();
  if (dma.opcode == Opcode::kDmaRemote)
    return {source, target, next[0], next[1], next[2], next[3], next[4], next[5]};
  DmaOperands operands{source, target, next[0], next[1]};
  if (!isStream(dma.opcode)) return operands;
  next += 2;
  const BoxOperands rows = box();
  operands.stream = {rows, next[0].value, next[1].value, next[2].value != 0,
                     next[4].value != 0 ? next[3] : Operand()};
  return operands;
}

}  // namespace tpusim::isa
