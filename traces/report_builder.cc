#include "traces/report_builder.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "isa/timing.h"

namespace tpusim::traces {

using isa::Pipe;
using isa::Slot;

namespace {

/// What a user calls an MLIR operation that only moves data. Empty for any other.
std::string_view movementOf(std::string_view operation) {
  constexpr std::pair<std::string_view, std::string_view> kMovements[] = {
      {"vector.shape_cast", "reshape"},
      {"tpu.transpose", "transpose"},
      {"vector.extract_strided_slice", "slice"},
      {"vector.extract", "slice"},
      {"tpu.dynamic_rotate", "roll"},
      {"tpu.rotate", "roll"},
      {"tpu.concatenate", "concatenation"},
      {"tpu.dynamic_gather", "gather"},
      {"vector.broadcast", "broadcast"}};
  const auto* found = std::ranges::find(kMovements, operation,
                                        &std::pair<std::string_view, std::string_view>::first);
  return found == std::end(kMovements) ? "" : found->second;
}

/// The narrowest type among the launch's arrays and the values that it unpacks or multiplies. The
/// latter matter because 4-bit data is often passed in bytes. Control inputs do not count.
isa::OperandType narrowestOperandOf(const isa::Program& program) {
  isa::OperandType type = isa::OperandType::kWide;
  const auto note = [&](isa::Format format) { type = std::max(type, isa::operandTypeOf(format)); };
  for (const isa::Buffer& buffer : program.buffers) {
    if (buffer.space == isa::Space::kHbm && !buffer.is_control_input) note(buffer.type.format);
  }
  for (const isa::Block& block : program.blocks) {
    for (const isa::Instruction& instruction : block.instructions) {
      if (instruction.opcode == isa::Opcode::kVUnpack || isa::usesMxu(instruction.opcode))
        note(instruction.format);
    }
  }
  return type;
}

}  // namespace

ReportBuilder::ReportBuilder(const isa::Program& program, const isa::Generation& chip,
                             const isa::Topology& topology)
    : program_(program),
      chip_(chip),
      report_{.kernel = program.name,
              .device = chip.name,
              .vmem = {.limit_bytes = program.vmem_limit_bytes},
              .smem = {.limit_bytes = chip.memory.smem_bytes},
              .topology = topology,
              .cores_per_chip = program.cores,
              .sparse_cores = program.subcores.sparse_cores,
              .uses_tensor_core = !program.isSubcore(0),
              .warnings = program.warnings,
              .assumed = chip.assumed,
              .operand_type = narrowestOperandOf(program)},
      all_runs_by_block_(program.blocks.size()) {
  for (const isa::Site& site : program.sites)
    is_movement_.push_back(!movementOf(site.what).empty());
  const isa::Accuracy& accuracy = chip.accuracy[report_.operand_type];
  const bool is_measured =
      accuracy.measurements > 0 || chip.accuracy[isa::OperandType::kWide].measurements > 0;
  if (is_measured && !program.isForSparseCores()) report_.accuracy = accuracy;
}

void ReportBuilder::gridRan(const Index& extents) {
  report_.grid.resize(std::max(report_.grid.size(), extents.size()));
  for (size_t axis = 0; axis < extents.size(); ++axis)
    report_.grid[axis] = std::max(report_.grid[axis], extents[axis]);
}

void ReportBuilder::coreStarted(sim::CoreId core, int64_t /*cycle*/) {
  running_[keyOf(core)] = {.id = core,
                           .runs_by_block = std::vector<int64_t>(program_.blocks.size()),
                           .cycles_by_site = std::vector<int64_t>(program_.sites.size())};
  chips_[core.chip].use.chip = core.chip;
}

void ReportBuilder::coreFinished(sim::CoreId core, int64_t /*cycle*/) {
  CoreTally tally = std::move(running_.at(keyOf(core)));
  running_.erase(keyOf(core));
  ChipUse& chip = chips_[core.chip].use;
  if (tally.cycles > chip.cycles)
    std::tie(chip.cycles, chip.body_cycles) = std::pair(tally.cycles, tally.body_cycles);
  if (slowest_.runs_by_block.empty() || tally.cycles > slowest_.cycles ||
      (tally.cycles == slowest_.cycles && core < slowest_.id))
    slowest_ = std::move(tally);
}

/// The listed site that an instruction counts towards. Spills of a movement's intermediate values
/// count as part of that movement.
std::optional<ReportBuilder::ListedSite> ReportBuilder::listingOf(
    const isa::Instruction& instruction) const {
  using enum isa::Cause;
  if (instruction.cause == kCompat || instruction.cause == kRelayout)
    return ListedSite(instruction.cause, instruction.site);
  const bool moves = (instruction.cause == kKernel || instruction.cause == kSpill) &&
                     is_movement_[instruction.site] && !isa::isScalarSide(instruction.opcode);
  return moves ? std::optional(ListedSite(kKernel, instruction.site)) : std::nullopt;
}

void ReportBuilder::charge(CoreTally& core, const isa::Block& block, const isa::Instruction& owner,
                           int64_t cycles) const {
  core.cycles += cycles;
  if (block.in_body) core.body_cycles += cycles;
  if (const auto listing = listingOf(owner)) core.listed_cycles[*listing] += cycles;
  (block.in_body ? core.cycles_by_site[owner.site] : core.pipeline_cycles) += cycles;
}

void ReportBuilder::blockRan(sim::CoreId core, const sim::BlockTiming& timing, int64_t runs) {
  CoreTally& tally = running_.at(keyOf(core));
  tally.runs_by_block[timing.block] += runs;
  all_runs_by_block_[timing.block] += runs;
  const isa::Block& block = program_.blocks[timing.block];
  int64_t previous = -1;
  for (const sim::BundleIssue& bundle : timing.bundles) {
    const isa::Instruction& owner = block.instructions[bundle.owner];
    const int64_t cycles = bundle.offset - previous;
    charge(tally, block, owner, cycles * runs);
    if (cycles > 1) tally.stalls[reasonOf(bundle.stall, owner)] += (cycles - 1) * runs;
    previous = bundle.offset;
  }
}

void ReportBuilder::waited(sim::CoreId core, uint32_t number, int64_t /*start*/, int64_t cycles) {
  const isa::Block& block = program_.blocks[number];
  CoreTally& tally = running_.at(keyOf(core));
  tally.stalls[StallReason::kWait] += cycles;
  charge(tally, block, block.instructions.back(), cycles);
}

void ReportBuilder::transferEnded(const sim::Transfer& transfer) {
  if (transfer.reads_hbm) report_.hbm_read_bytes += transfer.bytes;
  if (transfer.reads_hbm && report_.ends.first_landing == 0)
    report_.ends.first_landing = transfer.end;
  if (transfer.writes_hbm) report_.hbm_written_bytes += transfer.bytes;
  if (transfer.route.empty()) return;
  Traffic& traffic = transfer.path == sim::Path::kDcn ? report_.dcn : report_.ici;
  traffic.sent_bytes += transfer.bytes;
  ++traffic.copies;
  for (const isa::Link link : transfer.route)
    bytes_by_link_[{link.source, link.target}] += transfer.bytes;
  const auto bytes = static_cast<double>(transfer.bytes);
  ChipTally& source = chips_[transfer.from.chip];
  source.use.sent_bytes += transfer.bytes;
  if (transfer.reads_hbm) source.hbm_cycles += bytes / chip_.dma.read_rate;
  ChipTally& target = chips_[transfer.to.chip];
  target.use.received_bytes += transfer.bytes;
  if (transfer.writes_hbm) target.hbm_cycles += bytes / chip_.dma.write_rate;
}

void ReportBuilder::hbmWasBusy(int chip, int64_t start, int64_t cycles) {
  if (report_.ends.hbm_end == 0) report_.ends.hbm_start = start;
  report_.ends.hbm_end = start + cycles;
  chips_[chip].hbm_cycles += static_cast<double>(cycles);
}

void ReportBuilder::countInstructions() {
  EnumArray<Slot, int64_t> slots{};
  EnumArray<Pipe, int64_t> pipes{};
  std::map<ListedSite, int64_t> listed;
  EnumArray<isa::Opcode, int64_t> by_opcode{};
  instructions_by_site_.resize(program_.sites.size() + 1);
  for (size_t block = 0; block < slowest_.runs_by_block.size(); ++block) {
    const int64_t runs = slowest_.runs_by_block[block];
    for (const isa::Instruction& instruction : program_.blocks[block].instructions) {
      const isa::Timing timing = isa::timingOf(chip_, instruction, program_.free_cause);
      if (timing.free) continue;
      slots[timing.slot] += runs;
      pipes[timing.pipe] += runs * timing.interval;
      report_.overhead[instruction.cause].instructions += all_runs_by_block_[block];
      by_opcode[instruction.opcode] += all_runs_by_block_[block];
      instructions_by_site_[program_.blocks[block].in_body ? instruction.site
                                                           : program_.sites.size()] +=
          all_runs_by_block_[block];
      if (const auto listing = listingOf(instruction))
        listed[*listing] += all_runs_by_block_[block];
    }
  }
  for (const auto& [key, instructions] : listed) {
    const isa::Site& site = program_.sites[key.second];
    Rewrite row{site.what, site.location(), instructions, slowest_.listed_cycles[key]};
    if (key.first != isa::Cause::kKernel)
      (key.first == isa::Cause::kCompat ? report_.rewrites : report_.relayouts).push_back(row);
    if (key.first == isa::Cause::kCompat || instructions == 0) continue;
    row.what = key.first == isa::Cause::kKernel ? std::string(movementOf(site.what))
                                                : "relayout: " + site.what;
    report_.movements.push_back(std::move(row));
  }
  std::ranges::sort(report_.movements, {}, [](const Rewrite& one) {
    return std::tuple(-one.cycles, -one.instructions, one.location, one.what);
  });
  for (const isa::Opcode opcode : all<isa::Opcode>()) {
    if (by_opcode[opcode] > 0)
      report_.instructions.emplace_back(isa::infoOf(opcode).mnemonic, by_opcode[opcode]);
  }
  std::ranges::sort(report_.instructions, {},
                    [](const auto& one) { return std::pair(-one.second, one.first); });
  std::ranges::sort(report_.relayouts, {}, [](const Rewrite& one) {
    return std::tuple(-one.instructions, one.location, one.what);
  });
  // A unit with several pipes is as busy as its busiest pipe, averaged over all units of its kind.
  const auto slot = [&](Slot kind) { return ceilDiv(slots[kind], chip_.slots[kind]); };
  auto& busy = report_.busy_cycles;
  busy[Unit::kMxu] =
      ceilDiv(std::max(pipes[Pipe::kMatMul], pipes[Pipe::kMatPush]), chip_.mxu.count);
  busy[Unit::kVpu] = slot(Slot::kVector);
  busy[Unit::kXlu] = ceilDiv(pipes[Pipe::kXlu], chip_.xlus);
  busy[Unit::kEup] = pipes[Pipe::kEup];
  busy[Unit::kVmem] = std::max(slot(Slot::kLoad), slot(Slot::kStore));
  busy[Unit::kScalar] = slot(Slot::kScalar);
}

void ReportBuilder::listBuffers() {
  for (const isa::Role role : all<isa::Role>()) {
    for (const isa::Buffer& buffer : program_.buffers) {
      const bool in_vmem = buffer.space == isa::Space::kVmem ||
                           (buffer.space == isa::Space::kSubcoreVmem && !report_.uses_tensor_core);
      if ((!in_vmem && buffer.space != isa::Space::kSmem) || buffer.role != role ||
          buffer.bytes() == 0 || buffer.view_of >= 0)
        continue;
      // A subcore's spills are kept in the simulator's vregs, which are far larger than its own.
      const bool holds_vregs = !report_.uses_tensor_core && buffer.space == isa::Space::kVmem;
      const int64_t parts = holds_vregs
                                ? isa::TensorCore::kLanes * chip_.sublanes / chip_.sparse_core.lanes
                                : buffer.copies;
      (in_vmem ? report_.vmem : report_.smem)
          .buffers.push_back({buffer.name, buffer.chipBytes() / parts,
                              (buffer.chipBytes() - buffer.payloadBytes()) / parts, buffer.copies,
                              !buffer.off_peak});
    }
  }
}

void ReportBuilder::listLines() {
  std::map<std::string, int64_t> by_location{{"pipeline", slowest_.pipeline_cycles}};
  for (size_t site = 0; site < slowest_.cycles_by_site.size(); ++site)
    by_location[program_.sites[site].location()] += slowest_.cycles_by_site[site];
  std::map<std::string, int64_t> instructions{{"pipeline", instructions_by_site_.back()}};
  for (size_t site = 0; site < program_.sites.size(); ++site)
    instructions[program_.sites[site].location()] += instructions_by_site_[site];
  for (const auto& [location, cycles] : by_location) {
    if (cycles > 0) report_.lines.push_back({location, cycles, instructions[location]});
  }
  std::ranges::sort(report_.lines, {},
                    [](const LineCycles& line) { return std::pair(-line.cycles, line.location); });
}

void ReportBuilder::listChipsAndLinks() {
  report_.slowest_chip = slowest_.id.chip;
  report_.busy_cycles[Unit::kHbm] =
      std::min<int64_t>(std::llround(chips_[slowest_.id.chip].hbm_cycles), report_.cycles);
  for (const auto& [number, chip] : chips_) report_.chips.push_back(chip.use);
  std::ranges::sort(report_.chips, {}, &ChipUse::chip);
  for (const auto& [ends, bytes] : bytes_by_link_) {
    const isa::Link link{ends.first, ends.second};
    const double rate = link.isDcn() ? chip_.dcn.rate : chip_.ici.link_rate;
    report_.links.push_back({link, bytes, std::llround(static_cast<double>(bytes) / rate)});
  }
  std::ranges::sort(report_.links, {},
                    [](const LinkUse& use) { return std::pair(-use.busy_cycles, use.link); });
  if (!report_.links.empty())
    report_.busy_cycles[Unit::kIci] = std::min(report_.links.front().busy_cycles, report_.cycles);
}

Report ReportBuilder::finish() {
  report_.cycles = slowest_.cycles;
  report_.body_cycles = slowest_.body_cycles;
  report_.stalls = slowest_.stalls;
  report_.wait_cycles = slowest_.stalls[StallReason::kWait];
  report_.time_us = chip_.microseconds(report_.cycles);
  countInstructions();
  listBuffers();
  listLines();
  listChipsAndLinks();
  return std::move(report_);
}

}  // namespace tpusim::traces
