#include <gtest/gtest.h>

#include <random>

#include "compiler/compile.h"
#include "kernels/built_in.h"
#include "runtime/session.h"
#include "traces/timeline/recorder.h"
#include "traces/timeline/work.h"

namespace tpusim::traces {
namespace {

/// Writes nodes that last as long as `lengths` says on one track.
Timeline folded(const std::vector<int64_t>& lengths) {
  TrackWriter writer({}, 1);
  const size_t track = writer.addTrack();
  for (const int64_t length : lengths) writer.append(track, writer.endOf(track), {length, Idle{}});
  Timeline timeline{.tracks = {{.items = writer.finishTrack(track)}}};
  writer.finish(timeline);
  return timeline;
}

void unfold(const Timeline& timeline, const Sequence& items, std::vector<const Node*>& leaves) {
  for (const Item& item : items) {
    const Node& node = timeline.nodes[item.node];
    const auto* inner = std::get_if<Sequence>(&node.content);
    for (int64_t i = 0; i < item.count; ++i) {
      if (inner) {
        unfold(timeline, *inner, leaves);
      } else {
        leaves.push_back(&node);
      }
    }
  }
}

std::vector<const Node*> leavesOf(const Timeline& timeline, size_t track = 0) {
  std::vector<const Node*> leaves;
  unfold(timeline, timeline.tracks[track].items, leaves);
  return leaves;
}

size_t piecesOf(const Timeline& timeline) {
  size_t pieces = timeline.nodes.size() + timeline.tracks[0].items.size();
  for (const Node& node : timeline.nodes) {
    if (const auto* items = std::get_if<Sequence>(&node.content)) pieces += items->size();
  }
  return pieces;
}

TEST(Folding, LosesNothing) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 200; ++trial) {
    std::vector<int64_t> lengths(1 + random() % 500);
    for (int64_t& length : lengths) length = 1 + static_cast<int64_t>(random() % (2 + trial % 3));
    const Timeline timeline = folded(lengths);
    std::vector<int64_t> unfolded;
    for (const Node* leaf : leavesOf(timeline)) unfolded.push_back(leaf->cycles);
    ASSERT_EQ(unfolded, lengths);
  }
}

TEST(Folding, NestedLoopsTakeTheSameRoomAtAnySize) {
  const auto grid = [](int side) {
    std::vector<int64_t> lengths;
    forEachIndex({side, side, side}, [&](const Index& step) {
      if (step[2] == 0) lengths.push_back(step[1] == 0 ? 7 : 4);
      lengths.insert(lengths.end(), {1, 2, 1, 3});
      if (step[2] == side - 1) lengths.push_back(5);
    });
    return piecesOf(folded(lengths));
  };
  EXPECT_EQ(grid(64), grid(8));
  EXPECT_LT(grid(64), 100);
}

class Recorded : public testing::TestWithParam<const char*> {
 protected:
  Timeline record(const Limits& limits = {}) const {
    Recorder recorder(launch().kernel().program(), launch().kernel().chip(), launch().report(),
                      limits);
    launch().replay(recorder);
    return recorder.finish();
  }
  const runtime::Launch& launch() const { return run_.launches[0]; }

 private:
  static runtime::Result runOn(const char* device) {
    const runtime::Executable executable(
        compiler::compile(std::string(*kernels::builtIn("matmul_int4")), "", {.device = device}));
    return runtime::Session().run(executable, {2, runtime::Array()}, runtime::Mode::kTimingOnly);
  }

  runtime::Result run_ = runOn(GetParam());
};
INSTANTIATE_TEST_SUITE_P(OneCoreAndTwo, Recorded, testing::Values("v6e", "v4"));

TEST_P(Recorded, EveryBundleIsAtTheCycleInWhichItIssued) {
  struct Issues : sim::Listener {
    bool followsBlocks() const override { return true; }
    void blockIssued(sim::CoreId core, const std::shared_ptr<const sim::BlockTiming>& timing,
                     int64_t start) override {
      for (const sim::BundleIssue& bundle : timing->bundles)
        cycles[core.core].push_back(start + bundle.offset);
    }
    std::map<int, std::vector<int64_t>> cycles;
  } issues;
  launch().replay(issues);

  const Timeline timeline = record();
  for (const auto& [core, expected] : issues.cycles) {
    std::vector<int64_t> cycles;
    int64_t now = 0;
    for (const Node* leaf : leavesOf(timeline, core)) {
      forEachWork(timeline, *leaf, [&](const Work& work) {
        if (work.row == Row::kIssue) cycles.push_back(now + work.start);
      });
      now += leaf->cycles;
    }
    EXPECT_EQ(cycles, expected);
    if (static_cast<size_t>(core) == timeline.slowest_core)
      EXPECT_EQ(now, launch().report().cycles);
  }
}

TEST_P(Recorded, SummariesKeepEveryTotal) {
  const Timeline whole = record();
  for (const Limits& limits : {Limits{.pieces = 20, .summaries = 16}, Limits{.bundles = 20}}) {
    const Timeline bounded = record(limits);
    EXPECT_LT(bounded.issued.size(), whole.issued.size());
    ASSERT_EQ(bounded.tracks.size(), whole.tracks.size());
    for (size_t track = 0; track < whole.tracks.size(); ++track) {
      EXPECT_EQ(Totals(bounded).of(bounded.tracks[track].items),
                Totals(whole).of(whole.tracks[track].items));
    }
  }
}

}  // namespace
}  // namespace tpusim::traces
