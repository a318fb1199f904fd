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

}  // namespace

std::string Site::location() const {
  return file.empty() ? "an unknown line" : fmt::format("{}:{}", file, line);
}

std::vector<const Buffer*> Program::inputs() const { return orderedBy(buffers, &Buffer::input); }
std::vector<const Buffer*> Program::outputs() const { return orderedBy(buffers, &Buffer::output); }

bool Program::contains(Opcode opcode) const {
  return std::ranges::any_of(blocks, [&](const Block& block) {
    return std::ranges::count(block.instructions, opcode, &Instruction::opcode) > 0;
  });
}

std::string Program::locationOf(uint32_t site) const {
  const auto first = std::ranges::find_if(sites, [](const Site& it) { return it.line > 0; });
  return (sites[site].line > 0 || first == sites.end() ? sites[site] : *first).location();
}

bool Program::communicates() const {
  return contains(Opcode::kDmaRemote) || contains(Opcode::kSignalRemote);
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
  if (dma.opcode == Opcode::kDmaStart) return {source, target, next[0], next[1]};
  return {source, target, next[0], next[1], next[2], next[3], next[4], next[5]};
}

}  // namespace tpusim::isa
