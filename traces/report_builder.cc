#include "traces/report_builder.h"

#include <algorithm>
#include <map>

#include "isa/timing.h"

namespace tpusim::traces {

using isa::Pipe;
using isa::Slot;

ReportBuilder::ReportBuilder(const isa::Program& program, const isa::Generation& chip)
    : program_(program),
      chip_(chip),
      report_{.kernel = program.name,
              .device = chip.name,
              .vmem = {.limit_bytes = program.vmem_limit_bytes},
              .smem = {.limit_bytes = chip.memory.smem_bytes},
              .warnings = program.warnings,
              .assumed = chip.assumed},
      runs_by_block_(program.blocks.size()),
      cycles_by_site_(program.sites.size()) {}

void ReportBuilder::charge(const isa::Block& block, const isa::Instruction& owner, int64_t cycles) {
  report_.cycles += cycles;
  if (block.in_body) report_.body_cycles += cycles;
  if (owner.cause == isa::Cause::kCompat) rewrites_[owner.site].cycles += cycles;
  (block.in_body ? cycles_by_site_[owner.site] : pipeline_cycles_) += cycles;
}

void ReportBuilder::blockRan(const sim::BlockTiming& timing, int64_t runs) {
  runs_by_block_[timing.block] += runs;
  const isa::Block& block = program_.blocks[timing.block];
  int64_t previous = -1;
  for (const sim::BundleIssue& bundle : timing.bundles) {
    charge(block, block.instructions[bundle.owner], (bundle.offset - previous) * runs);
    previous = bundle.offset;
  }
}

void ReportBuilder::waited(uint32_t block, int64_t /*start*/, int64_t cycles) {
  charge(program_.blocks[block], program_.blocks[block].instructions.back(), cycles);
}

void ReportBuilder::transferEnded(const sim::Transfer& transfer, int64_t /*end*/) {
  if (transfer.source->space == isa::Space::kHbm) report_.hbm_read_bytes += transfer.bytes;
  if (transfer.target->space == isa::Space::kHbm) report_.hbm_written_bytes += transfer.bytes;
}

void ReportBuilder::hbmWasBusy(int64_t /*start*/, int64_t cycles) {
  report_.busy_cycles[Unit::kHbm] += cycles;
}

void ReportBuilder::countInstructions() {
  EnumArray<Slot, int64_t> slots{};
  EnumArray<Pipe, int64_t> pipes{};
  for (size_t block = 0; block < program_.blocks.size(); ++block) {
    const int64_t runs = runs_by_block_[block];
    for (const isa::Instruction& instruction : program_.blocks[block].instructions) {
      const isa::Timing timing = isa::timingOf(chip_, instruction, program_.waived);
      if (timing.free) continue;
      slots[timing.slot] += runs;
      pipes[timing.pipe] += runs * timing.interval;
      report_.overhead[instruction.cause].instructions += runs;
      if (instruction.cause == isa::Cause::kCompat)
        rewrites_[instruction.site].instructions += runs;
    }
  }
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
          buffer.bytes() == 0)
        continue;
      (in_vmem ? report_.vmem : report_.smem)
          .buffers.push_back({buffer.name, buffer.billedBytes() / buffer.copies,
                              (buffer.billedBytes() - buffer.payloadBytes()) / buffer.copies,
                              buffer.copies});
    }
  }
}

void ReportBuilder::listLines() {
  std::map<std::string, int64_t> by_location{{"pipeline", pipeline_cycles_}};
  for (size_t site = 0; site < program_.sites.size(); ++site)
    by_location[program_.sites[site].location()] += cycles_by_site_[site];
  for (const auto& [location, cycles] : by_location) {
    if (cycles > 0) report_.lines.push_back({location, cycles});
  }
  std::ranges::sort(report_.lines, {},
                    [](const LineCycles& line) { return std::pair(-line.cycles, line.location); });
}

Report ReportBuilder::finish() {
  report_.time_us = chip_.microseconds(report_.cycles);
  countInstructions();
  listBuffers();
  listLines();
  for (const auto& [site, tally] : rewrites_) {
    report_.rewrites.push_back({program_.sites[site].what, program_.sites[site].location(),
                                tally.instructions, tally.cycles});
  }
  return std::move(report_);
}

}  // namespace tpusim::traces
