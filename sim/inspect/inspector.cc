#include "sim/inspect/inspector.h"

#include <algorithm>
#include <cstring>

#include "sim/inspect/nans.h"

namespace tpusim::sim {

Inspector::Inspector(const isa::Program& program, const isa::Generation& chip,
                     Inspection inspection, bool keeps_all)
    : program_(program),
      chip_(chip),
      inspection_(std::move(inspection)),
      completed_(program.blocks.size()),
      watched_(program.blocks.size()) {
  if (!program.debug_info) return;
  const std::vector<isa::Variable>& variables = program.debug_info->variables;
  wanted_.resize(variables.size(), keeps_all || inspection_.stops_at_nans);
  for (uint32_t number = 0; number < variables.size(); ++number) {
    if (const auto block = variables[number].block) completed_[*block].push_back(number);
  }
  for (size_t line = 0; line < inspection_.watched.size(); ++line) {
    for (const uint32_t number : variablesOf(inspection_.watched[line])) {
      wanted_[number] = true;
      watched_[*variables[number].block].emplace_back(number, line);
    }
  }
  if (std::ranges::count(wanted_, true) == 0) wanted_.clear();
}

std::vector<uint32_t> Inspector::variablesOf(const isa::SourceLine& line) const {
  if (!program_.debug_info) return {};
  const std::vector<isa::Variable>& variables = program_.debug_info->variables;
  // Scalar index arithmetic is interleaved with the vectors of a line, so vectors and scalars are
  // searched separately.
  for (const bool wants_vectors : {true, false}) {
    std::vector<uint32_t> found;
    bool is_in_line = false;
    for (uint32_t number = 0; number < variables.size(); ++number) {
      const isa::Variable& variable = variables[number];
      if (!variable.block || variable.type.shape.empty() == wants_vectors ||
          variable.lines.front().line == 0)
        continue;
      const bool matches = std::ranges::any_of(
          variable.lines, [&](const isa::Site& site) { return line.matches(site); });
      if (matches && is_in_line) found.pop_back();
      if (matches) found.push_back(number);
      is_in_line = matches;
    }
    if (!found.empty()) return found;
  }
  return {};
}

ValueTable* Inspector::valuesOf(CoreView core) {
  if (wanted_.empty()) return nullptr;
  return &tables_.try_emplace(core.position().number, program_, chip_, wanted_).first->second;
}

void Inspector::blockStarted(CoreView core, int64_t /*cycle*/, const BlockTiming& /*timing*/) {
  if (ValueTable* values = valuesOf(core)) values->startBlock(core.block());
}

void Inspector::after(CoreView core, const DataChecker& checker) {
  if (ValueTable* values = valuesOf(core)) values->copyResult(*core.current(), core, checker);
}

void Inspector::leavingBlock(CoreView core) {
  ValueTable* values = valuesOf(core);
  if (!values) return;
  if (watchesStep(core.gridStep())) {
    for (const auto& [variable, line] : watched_[core.block()]) record(line, variable, core);
  }
  if (inspection_.stops_at_nans)
    checkForNans(*program_.debug_info, completed_[core.block()], *values);
  values->finishBlock(core.block());
}

bool Inspector::watchesStep(const Index& step) const {
  const auto matches = [&](const Index& pattern) {
    return pattern.size() <= step.size() &&
           std::equal(pattern.begin(), pattern.end(), step.begin(),
                      [](int64_t wanted, int64_t index) { return wanted < 0 || wanted == index; });
  };
  return inspection_.steps.empty() || std::ranges::any_of(inspection_.steps, matches);
}

void Inspector::record(size_t line, uint32_t number, CoreView core) {
  if (!warnings_.empty()) return;
  const isa::Variable& variable = program_.debug_info->variables[number];
  const int64_t count = product(variable.type.shape);
  const int size = isa::hostBytesOf(variable.type.format);
  bytes_ += static_cast<int64_t>(sizeof(Hit)) + count * (size + 1);
  if (bytes_ > inspection_.most_bytes) {
    warnings_.push_back({"watch-truncated",
                         fmt::format("the watched values passed {} MiB, and later ones were left "
                                     "out. Pick some grid steps with watch_steps",
                                     inspection_.most_bytes >> 20),
                         variable.lines.front().location()});
    return;
  }
  Hit hit{line,
          core.position().id,
          core.gridStep(),
          variable.type,
          variable.is_mask,
          std::vector<std::byte>(count * size),
          std::vector<uint8_t>(count)};
  ValueTable& values = *valuesOf(core);
  for (int64_t position = 0; position < count; ++position) {
    const Element element = values.elementOf(number, position);
    hit.masked[position] = element.state != Element::State::kDefined;
    std::memcpy(&hit.bytes[position * size], &element.code, size);
  }
  hits_[hit.core].push_back(std::move(hit));
}

std::vector<Hit> Inspector::takeHits() {
  std::vector<Hit> all;
  for (auto& [core, hits] : std::exchange(hits_, {}))
    std::ranges::move(hits, std::back_inserter(all));
  return all;
}

}  // namespace tpusim::sim
