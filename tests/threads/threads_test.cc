// The simulator's threaded parts. `make sanitize` runs this under TSan.
#include <gtest/gtest.h>

#include <cfenv>
#include <latch>
#include <random>
#include <thread>

#include "compiler/schedule/schedule.h"
#include "isa/listing.h"
#include "sim/run.h"

namespace tpusim::sim {
namespace {

constexpr int kRows = 16;
constexpr int kWords = kRows * isa::TensorCore::kLanes;

/// Multiplies its operand by itself 400 times, with fresh weights each time, and sums the products.
/// Those leave at the end of a large copy.
constexpr std::string_view kListing = R"(tpusim-listing 1
kernel "products" device:"v5e" vmem_limit:1048576
buffer b0 "in" hbm input f32[16,128] tiling:2x8 operand:0
buffer b1 "out" hbm output f32[16,128] tiling:2x8 result:0
buffer b2 "x" vmem scratch f32[16,128] tiling:2x8
buffer b3 "done" sflag scratch s32[1]
buffer b4 "near" vmem scratch f32[1024,128] tiling:2x8
buffer b5 "far" hbm scratch f32[1024,128] tiling:2x8
site @0 "products.py" 1 "kernel"
L0:
  dma.general b0[0:16, 0:128] -> b2[0:16, 0:128], [b3 + 0]
L1:
  vwait.ge [b3 + 0], 8192
L2:
  s0 = smov 0
  v1 = vmov 0
  v2 = vmov 0
L3:
  v3 = vld [b2 + 0 + 0] ss:1 sm:0xff
  v4 = vld [b2 + 0 + 8] ss:1 sm:0xff
  v5 = vpack.c.f32.bf16 v3, v4
  vmatpush.bf16.mxu0 v5, _, msr:0
  vlgmr.mxu0 msr:0
  vmatmul.bf16.mxu0 v5, _
  vmatmul.bf16.mxu0 v5, _
  v6 = vpop.mrf.mxu0
  v7 = vpop.mrf.mxu0
  v8 = vpop.mrf.mxu0
  v9 = vpop.mrf.mxu0
  v10 = vadd.f32 v6, v8
  v11 = vadd.f32 v7, v9
  v12 = vadd.f32 v1, v10
  v13 = vadd.f32 v2, v11
  s14 = sadd.s32 s0, 1
  s15 = scmp.lt.s32 s14, 200
  v1 = vmov v12
  v2 = vmov v13
  s0 = smov s14
  sbr.rel L3 if s15
L4:
  vst [b4 + 0 + 1008] ss:1 sm:0xff, v1
  vst [b4 + 0 + 1016] ss:1 sm:0xff, v2
  dma.general b4[0:1024, 0:128] -> b5[0:1024, 0:128], [b3 + 0]
L5:
  vwait.ge [b3 + 0], 524288
L6:
  dma.general b5[1008:16, 0:128] -> b1[0:16, 0:128], [b3 + 0]
L7:
  vwait.ge [b3 + 0], 8192
end
)";

/// The results, and the cycles.
using Outcome = std::pair<std::vector<float>, int64_t>;

class Threads : public testing::Test {
 protected:
  Outcome launch(const std::vector<float>& input, int threads, Listener* listener = nullptr) const {
    std::vector<float> output(kWords);
    const Task task{.work = Launch{&program,
                                   {{}},
                                   [&](size_t /*device*/) {
                                     return LaunchArrays{
                                         {reinterpret_cast<const std::byte*>(input.data())},
                                         {reinterpret_cast<std::byte*>(output.data())}};
                                   }},
                    .listener = listener};
    const int64_t cycles = run({&task, 1}, chip, {}, {.threads = threads}).front().end;
    return {output, cycles};
  }

  static std::vector<float> noise(unsigned seed) {
    std::mt19937 random(seed);
    std::vector<float> values(kWords);
    for (float& value : values) value = std::normal_distribution<float>()(random);
    return values;
  }

  const isa::Generation chip = isa::loadGeneration("v5e");
  const isa::Program program = compiler::schedule(isa::parseListing(kListing, "products"), chip);
};

TEST_F(Threads, WorkersComputeTheProducts) {
  const std::vector<float> want(kWords, 400 * kRows * 9);
  EXPECT_EQ(launch(std::vector<float>(kWords, 3), 4).first, want);
}

TEST_F(Threads, TheirNumberChangesNoBitOrCycle) {
  const Outcome alone = launch(noise(1), 1);
  for (const int threads : {2, 3, 8}) EXPECT_EQ(launch(noise(1), threads), alone) << threads;
}

TEST_F(Threads, SeveralCanLaunchAtOnce) {
  std::array<Outcome, 4> outcomes;
  {
    std::vector<std::jthread> callers;
    callers.reserve(outcomes.size());
    for (unsigned i = 0; i < outcomes.size(); ++i)
      callers.emplace_back([&, i] { outcomes[i] = launch(noise(i), 2); });
  }
  for (unsigned i = 0; i < outcomes.size(); ++i) EXPECT_EQ(outcomes[i], launch(noise(i), 1));
}

/// Each run stops in the middle of its launch until the other has got there too.
TEST_F(Threads, TwoRunsAreInTheirCoresAtTheSameTime) {
  struct Meeting : Listener {
    std::latch both_inside{2};
    void coreFinished(CoreId /*core*/, int64_t /*cycle*/) override {
      both_inside.arrive_and_wait();
    }
  } meeting;
  std::array<Outcome, 2> outcomes;
  {
    const std::jthread other([&] { outcomes[1] = launch(noise(1), 1, &meeting); });
    outcomes[0] = launch(noise(0), 1, &meeting);
  }
  for (unsigned i = 0; i < outcomes.size(); ++i) EXPECT_EQ(outcomes[i], launch(noise(i), 1));
}

TEST_F(Threads, TheCallersRoundingModeIsIgnoredAndKept) {
  const std::vector<float> input = noise(1);
  const Outcome usual = launch(input, 2);
  std::fesetround(FE_UPWARD);
  const Outcome upward = launch(input, 2);
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(upward, usual);
}

}  // namespace
}  // namespace tpusim::sim
