// The timing rules, on listings small enough to work out by hand from v5e.toml.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <thread>

#include "compiler/compile.h"
#include "isa/listing.h"
#include "kernels/built_in.h"
#include "runtime/session.h"
#include "traces/render.h"

namespace tpusim {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

int64_t cyclesOf(const std::string& code) {
  const isa::Generation chip = isa::loadGeneration("v5e");
  const isa::Program program = isa::parseListing(R"(tpusim-listing 1
    kernel "test" device:"v5e" scheduled
    buffer b0 "array" hbm scratch f32[1024,256] tiling:2x8
    buffer b1 "window" vmem scratch f32[1024,256] tiling:2x8
    buffer b2 "flag" sflag scratch s32[2]
    site @0 "test.py" 1 ""
    L0:
    )" + code + "\nend",
                                                 "test");
  isa::verify(program, chip);
  const sim::Task task{sim::Launch{&program, {{}}}};
  return sim::run({&task, 1}, chip, {}, {.max_cycles = 100'000}).front().end;
}

TEST(Issue, ABundleTakesACycle) {
  EXPECT_EQ(cyclesOf("v0 = vmov 1\n | v1 = vmov 2\n v2 = vmov 3"), 2);
}

TEST(Issue, AnOperandStallsUntilItsLatencyHasPassed) {
  EXPECT_EQ(cyclesOf("v0 = vadd.f32 v1, v1\n v2 = vadd.f32 v0, v0"), 3);
  EXPECT_EQ(cyclesOf("v0 = vadd.f32 v1, v1\n v3 = vmov 0\n v2 = vadd.f32 v0, v0"), 3);
}

TEST(Issue, AnInterlockCrossesBlocks) {
  EXPECT_EQ(cyclesOf("s0 = sdiv.s32 s1, 3\n L1:\n s2 = smov s0"), 10);
}

TEST(Issue, ALoadWaitsOnlyForAStoreToItsLines) {
  const std::string store = "vst [b1 + 0 + 0] ss:1 sm:0xff, v0\n";
  EXPECT_EQ(cyclesOf(store + "v1 = vld [b1 + 0 + 7] ss:1 sm:0x1"), 11);
  EXPECT_EQ(cyclesOf(store + "v1 = vld [b1 + 0 + 8] ss:1 sm:0x1"), 2);
}

TEST(Issue, EachMxuHasItsOwnInterval) {
  const auto twice = [](int second) {
    return cyclesOf(
        fmt::format("vmatmul.f32.mxu0 v0, _\n vmatmul.f32.mxu{0} v0, _\n v1 = vpop.mrf.mxu0\n v2 = "
                    "vpop.mrf.mxu{0}",
                    second));
  };
  EXPECT_EQ(twice(0), 8 + 125 + 1);
  EXPECT_EQ(twice(1), 1 + 125 + 1);
}

TEST(Issue, ABranchPaysTheDelaySlotsThatItsBlockCannotFill) {
  EXPECT_EQ(cyclesOf("sbr.rel L1 if 1\n L1:"), 5);
  EXPECT_EQ(
      cyclesOf("v0 = vmov 0\n v1 = vmov 0\n v2 = vmov 0\n v3 = vmov 0\n sbr.rel L1 if 1\n L1:"), 5);
}

constexpr const char* kRead = "dma.general b0[0:+512, 0:+256] -> b1[0:+512, 0:+256], [b2 + 0]\n";
constexpr const char* kWrite =
    "dma.general b1[512:+512, 0:+256] -> b0[512:+512, 0:+256], [b2 + 0]\n";
constexpr double kBytes = 512 * 256 * 4;
constexpr double kSetup = 25;
/// Of a copy that is past the ramp.
constexpr double kLatency = kSetup + (329 + 180) * 1.5;
constexpr double kWriteLatency = kSetup + (255 + 260) * 1.5;

std::string waitFor(double bytes) { return fmt::format("vwait.ge [b2 + 0], {:.0f}", bytes); }

TEST(Dma, ACopyTakesTheLatencyAndItsBytes) {
  EXPECT_NEAR(cyclesOf(fmt::format("{}L1:\n{}", kRead, waitFor(kBytes))),
              kLatency + kBytes / 751 * 1.5, 3);
}

TEST(Dma, CopiesInFlightPayTheLatencyOnce) {
  EXPECT_NEAR(cyclesOf(fmt::format("{0}L1:\n{0}L2:\n{1}", kRead, waitFor(2 * kBytes))),
              kLatency + 2 * kBytes / 751 * 1.5, 4);
}

TEST(Dma, TheLatencyGrowsWithTheSize) {
  const std::string small = "dma.general b0[0:+96, 0:+256] -> b1[0:+96, 0:+256], [b2 + 0]\n L1:\n";
  EXPECT_NEAR(cyclesOf(small + waitFor(96 * 1024)),
              kSetup + (329 + 180.0 * 96 / 384 + 96.0 * 1024 / 751) * 1.5, 3);
}

TEST(Dma, AReadAndAWriteShareTheMixedRate) {
  EXPECT_NEAR(cyclesOf(fmt::format("{}L1:\n{}L2:\n{}", kRead, kWrite, waitFor(2 * kBytes))),
              kLatency + 2 * kBytes / 665 * 1.5, kSetup);
}

TEST(Dma, AWriteHoldsUpTheStartOfARead) {
  // The read starts with the write's last 150 ns, and its latency runs only after those.
  const double written = kWriteLatency + kBytes / 655 * 1.5;
  const std::string code =
      fmt::format("{}L1:\n vdelay {:.0f}\n L2:\n{}L3:\n{}", kWrite,
                  (written - 2 * kSetup) / 1.5 - 150, kRead, waitFor(2 * kBytes));
  EXPECT_NEAR(cyclesOf(code), written + kLatency - kSetup + kBytes / 751 * 1.5, 5);
}

TEST(Issue, EachAxisOfAGridStepTakesItsSetup) {
  EXPECT_EQ(cyclesOf("grid.index 0, 0\n | grid.index 1, 0"), 2 * 33 + 1);
}

TEST(Dma, PiecesThatSkipOnlyTheirOwnLengthCostNothing) {
  const std::string strided =
      "dma.general b0[0:+1024, 0:+128] -> b1[0:+1024, 0:+128], [b2 + 0]\n L1:\n";
  EXPECT_NEAR(cyclesOf(strided + waitFor(kBytes)), kLatency + kBytes / 751 * 1.5, 3);
}

TEST(Faults, AreErrorsAndSpoilNothing) {
  EXPECT_THAT([] { cyclesOf(waitFor(1)); }, ThrowsMessage<Error>(HasSubstr("deadlock")));
  EXPECT_THAT([] { cyclesOf(kRead); }, ThrowsMessage<Error>(HasSubstr("nonzero value upon exit")));
  EXPECT_THAT([] { cyclesOf("sbr.rel L0 if 1"); },
              ThrowsMessage<Error>(HasSubstr("limit of 100000 cycles")));
  EXPECT_EQ(cyclesOf("v0 = vmov 0"), 1);
}

TEST(Verify, RefusesWhatTheChipCannotIssue) {
  const auto refused = [](const std::string& code, const char* cause) {
    EXPECT_THAT([&] { cyclesOf(code); }, ThrowsMessage<Error>(HasSubstr(cause)));
  };
  refused("v64 = vmov 0", "no such register");
  refused("v0 = vpop.eup", "queue is empty");
  refused("vpow2.f32 v0", "never popped");
  refused("m0 = vmmov 0\n | m1 = vmmov 0", "no slot left");
  refused("v0 = vadd.f32 v1, s0", "wrong kind");
  refused("v0 = vld [b0 + 0 + 0] ss:1 sm:0xff", "wrong memory");
}

TEST(Launch, ManyThreadsCanLaunchManyTimes) {
  const std::string copy = fmt::format("{}L1:\n{}", kRead, waitFor(kBytes));
  const int64_t expected = cyclesOf(copy);
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 250; ++i) ASSERT_EQ(cyclesOf(copy), expected);
    });
  }
}

TEST(Launch, TheTimingCacheChangesNothing) {
  for (const char* name : {"attention", "matmul_int4"}) {
    const runtime::Executable executable(compiler::compile(*kernels::builtIn(name), name, {}));
    const std::vector<runtime::Array> absent(executable.inputTypes().size());
    const auto reportWith = [&](size_t cache) {
      return traces::toJson(runtime::Session({.timing_cache_bundles = cache})
                                .run(executable, absent, runtime::Mode::kTimingOnly)
                                .launches[0]
                                .report());
    };
    EXPECT_EQ(reportWith(0), reportWith(1 << 22));
  }
}

TEST(Listing, ParsesBackToTheSameProgram) {
  const runtime::Executable executable(
      compiler::compile(*kernels::builtIn("attention"), "attention", {.device = "v6e"}));
  for (const isa::Program* program :
       {&executable.kernels()[0]->lowered(), &executable.kernels()[0]->program()}) {
    const std::string text = isa::printListing(*program);
    EXPECT_TRUE(isa::printListing(isa::parseListing(text, "listing")) == text);
  }
}

}  // namespace
}  // namespace tpusim
