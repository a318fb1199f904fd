#include "traces/report_builder.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "isa/timing.h"

namespace tpusim::traces {

using isa::Pipe;
using isa::Slot;

namespace {

bool isListed(isa::Cause cause) {
  return cause == isa::Cause::kCompat || cause == isa::Cause::kRelayout;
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
              .warnings = program.warnings,
              .assumed = chip.assumed,
              .accuracy = chip.accuracy},
      all_runs_by_block_(program.blocks.size()) {}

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

void ReportBuilder::charge(CoreTally& core, const isa::Block& block, const isa::Instruction& owner,
                           int64_t cycles) {
  core.cycles += cycles;
  if (block.in_body) core.body_cycles += cycles;
  if (isListed(owner.cause)) core.listed_cycles[{owner.cause, owner.site}] += cycles;
  (block.in_body ? core.cycles_by_site[owner.site] : core.pipeline_cycles) += cycles;
}

void ReportBuilder::blockRan(sim::CoreId core, const sim::BlockTiming& timing, int64_t runs) {
  CoreTally& tally = running_.at(keyOf(core));
  tally.runs_by_block[timing.block] += runs;
  all_runs_by_block_[timing.block] += runs;
  const isa::Block& block = program_.blocks[timing.block];
  int64_t previous = -1;
  for (const sim::BundleIssue& bundle : timing.bundles) {
    charge(tally, block, block.instructions[bundle.owner], (bundle.offset - previous) * runs);
    previous = bundle.offset;
  }
}

void ReportBuilder::waited(sim::CoreId core, uint32_t number, int64_t /*start*/, int64_t cycles) {
  const isa::Block& block = program_.blocks[number];
  charge(running_.at(keyOf(core)), block, block.instructions.back(), cycles);
}

void ReportBuilder::transferEnded(const sim::Transfer& transfer) {
  if (transfer.reads_hbm) report_.hbm_read_bytes += transfer.bytes;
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

void ReportBuilder::hbmWasBusy(int chip, int64_t /*start*/, int64_t cycles) {
  chips_[chip].hbm_cycles += static_cast<double>(cycles);
}

void ReportBuilder::countInstructions() {
  EnumArray<Slot, int64_t> slots{};
  EnumArray<Pipe, int64_t> pipes{};
  std::map<ListedSite, int64_t> listed;
  for (size_t block = 0; block < slowest_.runs_by_block.size(); ++block) {
    const int64_t runs = slowest_.runs_by_block[block];
    for (const isa::Instruction& instruction : program_.blocks[block].instructions) {
      const isa::Timing timing = isa::timingOf(chip_, instruction, program_.waived);
      if (timing.free) continue;
      slots[timing.slot] += runs;
      pipes[timing.pipe] += runs * timing.interval;
      report_.overhead[instruction.cause].instructions += all_runs_by_block_[block];
      if (isListed(instruction.cause))
        listed[{instruction.cause, instruction.site}] += all_runs_by_block_[block];
    }
  }
  for (const auto& [key, instructions] : listed) {
    const isa::Site& site = program_.sites[key.second];
    (key.first == isa::Cause::kCompat ? report_.rewrites : report_.relayouts)
        .push_back({site.what, site.location(), instructions, slowest_.listed_cycles[key]});
  }
  std::ranges::sort(report_.relayouts, {}, [](const Rewrite& one) {
    return std::tuple(-one.instructions, one.location, one.what);
  });
  // A unit with several ports is as busy as its busiest, averaged over its copies.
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
      const bool in_vmem = buffer.space == isa::Space::kVmem;
      if ((!in_vmem && buffer.space != isa::Space::kSmem) || buffer.role != role ||
          buffer.bytes() == 0 || buffer.view_of >= 0)
        continue;
      (in_vmem ? report_.vmem : report_.smem)
          .buffers.push_back({buffer.name, buffer.billedBytes() / buffer.copies,
                              (buffer.billedBytes() - buffer.payloadBytes()) / buffer.copies,
                              buffer.copies});
    }
  }
}

void ReportBuilder::listLines() {
  std::map<std::string, int64_t> by_location{{"pipeline", slowest_.pipeline_cycles}};
  for (size_t site = 0; site < slowest_.cycles_by_site.size(); ++site)
    by_location[program_.sites[site].location()] += slowest_.cycles_by_site[site];
  for (const auto& [location, cycles] : by_location) {
    if (cycles > 0) report_.lines.push_back({location, cycles});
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
  report_.time_us = chip_.microseconds(report_.cycles);
  countInstructions();
  listBuffers();
  listLines();
  listChipsAndLinks();
  return std::move(report_);
}

}  // namespace tpusim::traces
