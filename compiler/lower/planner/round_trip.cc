#include "compiler/lower/planner/round_trip.h"

#include <algorithm>

namespace tpusim::compiler {
namespace {

/// The scratch is a ring of at most 512 KiB. Each reuse of a line makes a store wait for a load.
constexpr int64_t kRingLines = 1024;

}  // namespace

LinePort RoundTrip::port() {
  emitter_.next_scratch_line = next_line_;
  const int sublanes = emitter_.chip().sublanes;
  return {emitter_,
          emitter_.ownBuffer(
              {.name = "relayouts",
               .type = {Format::kU32, {roundUp(next_line_, sublanes), isa::TensorCore::kLanes}},
               .tiling = {2, sublanes}}),
          imm(0)};
}

int64_t RoundTrip::place(Operand vreg) {
  const auto [entry, is_new] = placed_.try_emplace(vreg.key(), next_line_);
  if (!is_new) return entry->second;
  next_line_ += pitch_;
  cost_ += emitter_.costOf(isa::Slot::kStore);
  if (!is_trial_) port().store({{entry->second, 1, isa::lowBits(emitter_.chip().sublanes)}}, vreg);
  return entry->second;
}

Operand RoundTrip::fetch(const Picks& picks) {
  const int64_t missing = std::ranges::count_if(picks, [&](const std::optional<Pick>& pick) {
    return pick && !placed_.contains(pick->vreg.key());
  });
  if (next_line_ + missing * pitch_ > kRingLines) {
    placed_.clear();
    next_line_ = 0;
  }
  LineMap lines;
  for (const std::optional<Pick>& pick : picks)
    lines.push_back(pick ? std::optional(place(pick->vreg) + pick->sublane) : std::nullopt);
  const StridedAccesses accesses = cover(lines, emitter_.chip());
  const auto loads = static_cast<double>(accesses.size());
  cost_ +=
      loads * emitter_.costOf(isa::Slot::kLoad) + (loads - 1) * emitter_.costOf(isa::Slot::kVector);
  return is_trial_ ? imm(0) : port().load(accesses);
}

}  // namespace tpusim::compiler
