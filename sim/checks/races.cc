#include "sim/checks/races.h"

#include <algorithm>

#include "isa/error.h"

namespace tpusim::sim {

RaceChecker::RaceChecker(const isa::Program& program, std::vector<Storage>& memory)
    : program_(program), memory_(memory), users_(program.buffers.size()) {
  for (const isa::Buffer& buffer : program.buffers)
    watched_.push_back(buffer.input >= 0 && buffer.output >= 0);
  for (const isa::Block& block : program.blocks) {
    if (!block.in_body || block.instructions.empty() ||
        block.instructions.back().opcode != isa::Opcode::kDmaStart)
      continue;
    const isa::DmaOperands dma = isa::dmaOperandsOf(program, block.instructions.back());
    watched_[dma.source.buffer] = watched_[dma.target.buffer] = true;
  }
}

void RaceChecker::count(const Copy& copy, int change) {
  for (const Box* box : {&copy.source, &copy.target}) {
    if (!watched_[numberOf(*box)] || box->storage->buffer().space == isa::Space::kHbm) continue;
    std::vector<Users>& users = users_[numberOf(*box)];
    users.resize(box->storage->size());
    for (const int64_t address : box->addresses())
      (box == &copy.target ? users[address].writers : users[address].readers) += change;
  }
}

void RaceChecker::report(const std::string& action, const Copy& copy, bool it_writes) const {
  fail(ErrorKind::kFault,
       "data race: {} while a copy may still be {} {}\n  That copy was started at {}. Wait for it "
       "first; copies that "
       "share a semaphore must all be awaited.",
       action, it_writes ? "writing" : "reading", (it_writes ? copy.target : copy.source).str(),
       program_.sites[copy.site].location());
}

void RaceChecker::started(const Box& source, const Box& target, const int64_t* semaphore,
                          int64_t bytes, uint32_t site) {
  const bool is_watched = watched_[numberOf(source)] || watched_[numberOf(target)];
  for (size_t i = 0; is_watched && i < flags_.size(); ++i) {
    for (const Copy& other : flags_[i].copies) {
      if (other.target.overlaps(source)) report("a copy reads " + source.str(), other, true);
      if (other.target.overlaps(target)) report("a copy writes " + target.str(), other, true);
      if (other.source.overlaps(target)) report("a copy writes " + target.str(), other, false);
    }
  }
  if (!is_watched) return;
  auto flag = std::ranges::find(flags_, semaphore, &Flag::semaphore);
  if (flag == flags_.end()) flag = flags_.insert(flag, {semaphore});
  flag->bytes_left += bytes;
  count(flag->copies.emplace_back(Copy{source, target, site}), 1);
}

void RaceChecker::waited(const int64_t* semaphore, int64_t amount) {
  const auto flag = std::ranges::find(flags_, semaphore, &Flag::semaphore);
  if (flag == flags_.end()) return;
  flag->bytes_left -= amount;
  if (flag->bytes_left > 0) return;
  for (const Copy& copy : flag->copies) count(copy, -1);
  flags_.erase(flag);
}

void RaceChecker::access(const isa::Instruction& instruction, int64_t base) const {
  const uint32_t buffer = instruction.operands[isa::kBuffer].value;
  const bool stores = isa::isStore(instruction.opcode);
  isa::forEachLine(instruction, [&](int64_t offset, int /*sublane*/) {
    const int64_t address = base + offset;
    if (address < 0 || address >= std::ssize(users_[buffer])) return;
    const Users users = users_[buffer][address];
    if (users.writers == 0 && (users.readers == 0 || !stores)) return;
    for (const Flag& flag : flags_) {
      for (const Copy& copy : flag.copies) {
        const Box& box = users.writers > 0 ? copy.target : copy.source;
        if (numberOf(box) != buffer || std::ranges::count(box.addresses(), address) == 0) continue;
        report(fmt::format("the kernel {} {}", stores ? "writes" : "reads",
                           program_.buffers[buffer].name),
               copy, users.writers > 0);
      }
    }
  });
}

}  // namespace tpusim::sim
