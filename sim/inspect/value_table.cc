#include "sim/inspect/value_table.h"

namespace tpusim::sim {

ValueTable::ValueTable(const isa::Program& program, const isa::Generation& chip,
                       const std::vector<bool>& wanted)
    : program_(program),
      info_(*program.debug_info),
      words_in_vreg_(size_t{isa::TensorCore::kLanes} * chip.sublanes) {
  const auto setCopied = [&](isa::Operand reg, bool is_copied) {
    if (!reg.isRegister()) return;
    if (reg.value >= registers_.size()) registers_.resize(reg.value + 1);
    registers_[reg.value].is_copied = is_copied;
  };
  for (size_t number = 0; number < wanted.size(); ++number) {
    if (!wanted[number]) continue;
    for (const isa::Operand holder : info_.variables[number].holders) setCopied(holder, true);
  }
  for (const auto& [block, assignments] : info_.assignments) {
    for (const auto& [target, source] : assignments) setCopied(source, true);
  }
  // The targets of assignments get their values only from `finishBlock`.
  for (const auto& [block, assignments] : info_.assignments) {
    for (const auto& [target, source] : assignments) setCopied(target, false);
  }
}

ValueTable::Register* ValueTable::registerWrittenBy(const isa::Instruction& instruction) {
  const uint32_t number = instruction.virtual_result;
  const bool is_copied =
      instruction.result && number < registers_.size() && registers_[number].is_copied;
  return is_copied ? &registers_[number] : nullptr;
}

void ValueTable::startBlock(uint32_t block) {
  for (const isa::Instruction& instruction : program_.blocks[block].instructions) {
    if (Register* written = registerWrittenBy(instruction)) written->is_known = false;
  }
}

void ValueTable::copyResult(const isa::Instruction& instruction, CoreView core,
                            const DataChecker& checker) {
  Register* written = registerWrittenBy(instruction);
  if (!written) return;
  if (written->contents.use_count() != 1) written->contents = std::make_shared<Contents>();
  auto& [words, undefined_bits] = *written->contents;
  if (instruction.result.kind == isa::Kind::kScalar) {
    words = {core.read(instruction.result)};
  } else {
    const uint32_t* vreg = core.vector(instruction.result);
    words.assign(vreg, vreg + words_in_vreg_);
  }
  undefined_bits.assign(words.size(), 0);
  checker.markUndefined(instruction.result, undefined_bits);
  written->is_known = true;
}

void ValueTable::finishBlock(uint32_t block) {
  const auto assignments = info_.assignments.find(block);
  if (assignments == info_.assignments.end()) return;
  std::vector<Register> sources;
  for (const auto& [target, source] : assignments->second) {
    if (source.isRegister()) {
      sources.push_back(registers_[source.value]);
      continue;
    }
    const size_t size = target.kind == isa::Kind::kScalar ? 1 : words_in_vreg_;
    sources.push_back({.is_known = true,
                       .contents = std::make_shared<Contents>(
                           Contents{std::vector(size, source.value), std::vector(size, 0U)})});
  }
  for (size_t i = 0; const auto& [target, source] : assignments->second) {
    registers_[target.value] = std::move(sources[i++]);
    registers_[target.value].is_copied = false;
  }
}

std::span<const uint32_t> ValueTable::wordsOf(const isa::Operand& holder) const {
  if (!holder.isRegister()) return {&holder.value, 1};
  if (!registers_[holder.value].is_known) return {};
  return registers_[holder.value].contents->words;
}

Element ValueTable::elementOf(uint32_t number, int64_t position) {
  const isa::Variable& variable = info_.variables[number];
  std::vector<isa::ElementPlace>& places = places_[number];
  if (places.empty())
    forEachIndex(variable.type.shape,
                 [&](const Index& index) { places.push_back(variable.placeOf(index)); });
  const auto [holder, word, shift] = places[position];
  const uint32_t field = isa::lowBits(isa::bitsOf(variable.type.format));
  if (!holder.isRegister()) return {Element::State::kDefined, holder.value >> shift & field};
  const Register& reg = registers_[holder.value];
  if (!reg.is_known) return {Element::State::kUnknown};
  if (reg.contents->undefined_bits[word] >> shift & field) return {Element::State::kUndefined};
  return {Element::State::kDefined, reg.contents->words[word] >> shift & field};
}

}  // namespace tpusim::sim
