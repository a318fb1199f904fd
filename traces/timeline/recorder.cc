#include "traces/timeline/recorder.h"

#include <algorithm>

#include "traces/timeline/explain.h"
#include "traces/timeline/work.h"

namespace tpusim::traces {
namespace {

constexpr size_t kMostBlocksHeld = 4096;
constexpr size_t kMostCopiesHeld = 1024;
constexpr size_t kMostCopiesRecalled = 32;
constexpr size_t kMostBundlesExplained = 1 << 21;
constexpr int64_t kFewestSummariesPerCore = 8;

int64_t intervalOf(const Report& report, const Limits& limits) {
  const int64_t cores = std::ssize(report.chips) * report.cores_per_chip;
  return 1 + report.cycles / std::max(limits.summaries / cores, kFewestSummariesPerCore);
}

std::string channelName(sim::Path path, isa::Link link) {
  switch (path) {
    case sim::Path::kHbmRead: return "DMA from HBM";
    case sim::Path::kHbmWrite: return "DMA to HBM";
    case sim::Path::kHost: return "DMA with the host";
    case sim::Path::kIci: return fmt::format("Link {} → {}", link.source, link.target);
    case sim::Path::kDcn: return link.source == isa::kDcn ? "DCN in" : "DCN out";
    default: return "DMA on chip";
  }
}

}  // namespace

Recorder::Recorder(const isa::Program& program, const isa::Generation& chip, const Report& report,
                   const Limits& limits)
    : timeline_(emptyTimeline(program, chip)), writer_(limits, intervalOf(report, limits)) {
  for (uint32_t block = 0; block < program.blocks.size(); ++block) {
    const auto& instructions = program.blocks[block].instructions;
    if (!instructions.empty()) block_of_[&instructions.back()] = block;
  }
}

void Recorder::coreStarted(sim::CoreId core, int64_t /*cycle*/) {
  cores_.emplace(core, Core{writer_.addTrack()});
}

std::shared_ptr<Recorder::Explained> Recorder::explained(
    const std::shared_ptr<const sim::BlockTiming>& timing) {
  if (const auto known = explained_.find(timing.get()); known != explained_.end())
    return known->second;
  if (explained_bundles_ > kMostBundlesExplained) {
    for (auto& [id, core] : cores_) {
      while (!core.held.empty()) releaseBlock(core, false);
    }
    explained_.clear();
    explained_bundles_ = 0;
  }
  explained_bundles_ += timing->bundles.size();
  const auto isOverhead = [](const isa::Instruction& instruction) {
    return std::ranges::count(kOverheads, instruction.cause) > 0;
  };
  return explained_[timing.get()] = std::make_shared<Explained>(
             timing, explain(timeline_, *timing, std::ref(phrases_)),
             std::ranges::any_of(timeline_.program->blocks[timing->block].instructions,
                                 isOverhead));
}

void Recorder::blockIssued(sim::CoreId core, const std::shared_ptr<const sim::BlockTiming>& timing,
                           int64_t start) {
  ++timeline_.blocks[timing->block].runs;
  if (timing->cycles == 0) return;
  Core& own = cores_.at(core);
  std::shared_ptr<Explained> block = explained(timing);
  own.held.emplace_back(std::move(block), start);
  if (own.held.size() > kMostBlocksHeld) releaseBlock(own, false);
}

void Recorder::releaseBlock(Core& core, bool behind_copy) {
  const auto [block, start] = std::move(core.held.front());
  core.held.pop_front();
  behind_copy &= block->has_overheads;
  if (writer_.isFull()) {
    std::optional<Summary>& summary = block->summaries[behind_copy];
    if (!summary) summary = summaryOf(timeline_, block->issued, behind_copy);
    return writer_.summarise(core.track, start, block->timing->cycles, *summary);
  }
  if (!block->number) block->number = writer_.keep(block->issued);
  writer_.append(core.track, start, {block->timing->cycles, BlockRun{*block->number, behind_copy}});
}

void Recorder::write(size_t track, int64_t start, Node node) {
  if (!writer_.isFull()) return writer_.append(track, start, std::move(node));
  Summary part;
  forEachWork(timeline_, node,
              [&](const Work& work) { part.loads[{work.row, work.origin}] += work.cycles; });
  writer_.summarise(track, start, node.cycles, part);
}

Origin Recorder::originOf(const isa::Instruction& last) const {
  return timeline_.originOf(block_of_.at(&last), last);
}

const sim::Transfer* Recorder::copyThatEnds(sim::CoreId core, const isa::Instruction& wait,
                                            int64_t cycle) {
  for (const sim::Transfer& copy : landed_[core.chip]) {
    const bool names_semaphore =
        std::ranges::count(copy.instruction->operands, wait.operands[0]) > 0;
    if (copy.end == cycle && copy.to == core && names_semaphore) return &copy;
  }
  return nullptr;
}

void Recorder::waited(sim::CoreId core, uint32_t block, int64_t start, int64_t cycles) {
  const isa::Instruction& wait = timeline_.program->blocks[block].instructions.back();
  const sim::Transfer* copy =
      wait.opcode == isa::Opcode::kWait ? copyThatEnds(core, wait, start + cycles) : nullptr;
  Core& own = cores_.at(core);
  while (!own.held.empty()) releaseBlock(own, copy && own.held.front().second >= copy->start);
  own.waited += cycles;
  const std::string what = copy ? describeWait(*copy) : describeWait(*timeline_.program, wait);
  write(own.track, start, {cycles, Wait{phrases_(what), originOf(wait)}});
}

void Recorder::transferEnded(const sim::Transfer& transfer) {
  std::deque<sim::Transfer>& recalled = landed_[transfer.to.chip];
  recalled.push_front(transfer);
  if (recalled.size() > kMostCopiesRecalled) recalled.pop_back();

  if (transfer.route.empty()) hold({transfer.from.chip, transfer.path, {}}, transfer);
  for (const isa::Link link : transfer.route) {
    hold({link.source == isa::kDcn ? link.target : link.source,
          link.isDcn() ? sim::Path::kDcn : sim::Path::kIci, link},
         transfer);
  }
}

void Recorder::hold(const ChannelKey& key, const sim::Transfer& transfer) {
  const auto& [chip, path, link] = key;
  if (!channels_.contains(key)) channels_[key] = {writer_.addTrack(), channelName(path, link)};
  Channel& channel = channels_[key];
  channel.held.emplace(transfer.first_byte,
                       Node{transfer.last_byte - transfer.first_byte,
                            Movement{phrases_(describe(transfer)), originOf(*transfer.instruction),
                                     transfer.bytes, transfer.first_byte - transfer.start}});
  if (channel.held.size() > kMostCopiesHeld) releaseCopy(channel);
}

void Recorder::releaseCopy(Channel& channel) {
  auto copy = channel.held.extract(channel.held.begin());
  const int64_t covered = std::max<int64_t>(writer_.endOf(channel.track) - copy.key(), 0);
  copy.mapped().cycles -= covered;
  std::get<Movement>(copy.mapped().content).lead += covered;
  if (copy.mapped().cycles > 0)
    write(channel.track, copy.key() + covered, std::move(copy.mapped()));
}

Timeline Recorder::finish() {
  int64_t latest = 0;
  for (auto& [id, core] : cores_) {
    while (!core.held.empty()) releaseBlock(core, false);
    if (writer_.endOf(core.track) > latest) {
      latest = writer_.endOf(core.track);
      timeline_.slowest_core = timeline_.tracks.size();
    }
    timeline_.tracks.push_back({fmt::format("core {}", id.core), id.chip, true,
                                writer_.finishTrack(core.track), core.waited});
  }
  for (auto& [key, channel] : channels_) {
    while (!channel.held.empty()) releaseCopy(channel);
    timeline_.tracks.push_back(
        {channel.name, std::get<int>(key), false, writer_.finishTrack(channel.track)});
  }
  writer_.finish(timeline_);
  timeline_.phrases = phrases_.take();
  return std::move(timeline_);
}

}  // namespace tpusim::traces
