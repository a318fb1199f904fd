// Topologies, and the times of copies between chips.
#include <gtest/gtest.h>

#include <cmath>

#include "isa/generation.h"
#include "sim/run.h"

namespace tpusim {
namespace {

using isa::Topology;

constexpr int64_t kBytes = 1 << 24;

const isa::Generation& v5p() {
  static const isa::Generation chip = isa::loadGeneration("v5p");
  return chip;
}

int64_t cyclesAt(double rate) { return std::ceil(kBytes / rate); }

/// When each copy ends, less the latency that it had to start with.
std::vector<int64_t> endsOf(const char* topology, const std::vector<sim::Task>& tasks) {
  std::vector<int64_t> ends;
  for (const sim::Span& span : sim::run(tasks, v5p(), Topology::parse(topology, v5p()), {}))
    ends.push_back(span.end - v5p().ici.copy_latency);
  return ends;
}

sim::Task copy(int source, int target, std::vector<size_t> after = {}) {
  return {sim::Copy{source, target, kBytes}, std::move(after)};
}

TEST(Topology, TheUsualSlicesDouble) {
  const isa::Generation v5e = isa::loadGeneration("v5e");
  EXPECT_EQ(Topology::fitting(1, v5e).str(), "1x1");
  EXPECT_EQ(Topology::fitting(2, v5e).str(), "2x2");
  EXPECT_EQ(Topology::fitting(5, v5e).str(), "2x4");
  EXPECT_EQ(Topology::fitting(256, v5e, 3).str(), "16x16:3");
  EXPECT_THROW(Topology::fitting(257, v5e), Error);
  EXPECT_EQ(Topology::fitting(4, v5p()).str(), "2x2x1");
  EXPECT_EQ(Topology::fitting(32, v5p()).str(), "2x4x4");
  EXPECT_EQ(Topology::fitting(5000, v5p()).str(), "16x16x32");
}

TEST(Topology, OnlyWholeCubesWrapAround) {
  EXPECT_EQ(Topology::parse("4x4x4", v5p()).route(0, 3).size(), 1);
  EXPECT_EQ(Topology::parse("2x4x4", v5p()).route(0, 3).size(), 3);
}

TEST(Topology, ARouteTakesTheFirstAxisFirst) {
  EXPECT_EQ(Topology::parse("2x4:2", v5p()).route(8, 14),
            (isa::Route{{8, 12}, {12, 13}, {13, 14}}));
}

TEST(Network, AHopAddsLatencyAndNothingForEachByte) {
  const int64_t alone = cyclesAt(v5p().ici.link_rate);
  EXPECT_EQ(endsOf("4", {copy(0, 1)})[0], alone + v5p().ici.hop_latency);
  EXPECT_EQ(endsOf("4", {copy(0, 3)})[0], alone + 3 * v5p().ici.hop_latency);
}

TEST(Network, EachDirectionOfALinkIsSharedByItself) {
  const int64_t hop = v5p().ici.hop_latency;
  const int64_t shared = cyclesAt(v5p().ici.link_rate / 2);
  EXPECT_EQ(endsOf("4", {copy(0, 2), copy(1, 2), copy(2, 1)}),
            (std::vector{shared + 2 * hop, shared + hop, cyclesAt(v5p().ici.link_rate) + hop}));
}

TEST(Network, CopiesFromOneChipLandInOrder) {
  const std::vector<int64_t> ends = endsOf("4", {copy(0, 1), {sim::Copy{0, 1, 1}}});
  EXPECT_EQ(ends[1], ends[0] + 1);
}

TEST(Network, TwoSendersShareTheReceiversDcnPort) {
  const int64_t end = cyclesAt(v5p().dcn.rate / 2) + v5p().dcn.latency;
  EXPECT_EQ(endsOf("2:2", {copy(0, 2), copy(1, 2)}), (std::vector{end, end}));
}

TEST(Network, CopiesBetweenChipsTakeFromHbm) {
  const int64_t alone = endsOf("2", {copy(0, 0)})[0];
  const int64_t beside = endsOf("2", {copy(0, 0), copy(0, 1)})[0];
  const double share = v5p().ici.link_rate / v5p().dma.read_rate;
  EXPECT_NEAR(static_cast<double>(alone) / static_cast<double>(beside), 1 - share, 0.005);
}

TEST(Run, ATaskStartsWhenThoseBeforeItHaveEnded) {
  const std::vector<int64_t> ends = endsOf("4", {copy(2, 3, {1}), copy(0, 1)});
  EXPECT_EQ(ends[0], 2 * ends[1] + v5p().ici.copy_latency);
  EXPECT_THROW(endsOf("4", {copy(2, 3, {1}), copy(0, 1, {0})}), Error);
  EXPECT_THROW(endsOf("4", {copy(0, 4)}), Error);
}

}  // namespace
}  // namespace tpusim
