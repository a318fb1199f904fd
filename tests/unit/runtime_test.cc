// Plans with loops and branches, built by hand from two small kernels.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "isa/listing.h"
#include "runtime/session.h"

namespace tpusim::runtime {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

const isa::ArrayType kWord{isa::Format::kS32, {1}};

/// A kernel from one word to one word, by a scalar instruction on `s0`.
isa::Program kernelThat(std::string_view instruction) {
  return isa::parseListing(fmt::format(R"(tpusim-listing 2
    kernel "word" device:"v5e"
    buffer b0 "in" hbm input s32[1] tiling:1x1 operand:0
    buffer b1 "out" hbm output s32[1] tiling:1x1 result:0
    buffer b2 "x" smem scratch s32[1]
    buffer b3 "done" sflag scratch s32[1]
    site @0 "word.py" 1 ""
    L0:
      dma.general b0[0:+1] -> b2[0:+1], [b3 + 0]
    L1:
      vwait.ge [b3 + 0], 4
    L2:
      s0 = sld [b2 + 0 + 0]
      s1 = {}
      sst [b2 + 0 + 0], s1
      dma.general b2[0:+1] -> b1[0:+1], [b3 + 0]
    L3:
      vwait.ge [b3 + 0], 4
    end)",
                                       instruction),
                           "word");
}

Array arrayOf(int32_t value) {
  Array array{kWord, std::vector<std::byte>(4)};
  array.setCode(0, value);
  return array;
}

class Plans : public testing::Test {
 protected:
  enum KernelNumber : uint8_t { kDecrement, kDouble };

  /// A block with this many parameters.
  plan::Block blockOf(int parameters) {
    plan::Block block;
    for (int i = 0; i < parameters; ++i) block.parameters.push_back(plan.add({kWord}));
    return block;
  }

  plan::ArrayId launch(plan::Block& block, KernelNumber kernel, plan::ArrayId operand) {
    block.steps.push_back({plan::Launch{kernel}, {operand}, {plan.add({kWord})}});
    return block.steps.back().results.front();
  }

  /// A main block of one step, which takes all the inputs and gives all the outputs.
  Executable executableOf(decltype(plan::Step::work) work, int inputs, int outputs) {
    plan.main = blockOf(inputs);
    plan.main.results = blockOf(outputs).parameters;
    plan.main.steps.push_back({std::move(work), plan.main.parameters, plan.main.results});
    plan.inputs.assign(inputs, {kWord.shape, plan::Sharding(1)});
    plan.outputs.assign(outputs, {kWord.shape, plan::Sharding(1)});
    return Executable(std::move(plan));
  }

  /// while (count != 0) { count -= 1; value *= 2; }
  Executable doublingLoop() {
    plan::Loop loop{blockOf(2), blockOf(2)};
    loop.condition.results = {loop.condition.parameters[0]};
    loop.body.results = {launch(loop.body, kDecrement, loop.body.parameters[0]),
                         launch(loop.body, kDouble, loop.body.parameters[1])};
    return executableOf(std::move(loop), 2, 2);
  }

  static std::vector<int32_t> outputsOf(const Result& result) {
    std::vector<int32_t> values;
    values.reserve(result.outputs.size());
    for (const Output& output : result.outputs)
      values.push_back(static_cast<int32_t>(output.array.codeAt(0)));
    return values;
  }

  plan::Plan plan{.chip = isa::loadGeneration("v5e"),
                  .meshes = {plan::Mesh()},
                  .kernels = {kernelThat("ssub.s32 s0, 1"), kernelThat("sadd.s32 s0, s0")}};
};

TEST_F(Plans, ALoopRunsItsBodyUntilItsConditionIsZero) {
  const Executable loop = doublingLoop();
  for (const int trips : {0, 1, 5}) {
    const Result result = Session().run(loop, {arrayOf(trips), arrayOf(3)}, Mode::kValues);
    EXPECT_THAT(outputsOf(result), ElementsAre(0, 3 << trips));
    EXPECT_EQ(result.launches.size(), 2 * trips);
    int64_t cycles = 0;
    for (const Launch& each : result.launches) cycles += each.report().cycles;
    EXPECT_EQ(result.cycles, cycles);
  }
}

TEST_F(Plans, TimingALoopNeedsOnlyWhatDecidesItsTrips) {
  const Executable loop = doublingLoop();
  EXPECT_TRUE(loop.isControlInput(0));
  EXPECT_FALSE(loop.isControlInput(1));
  EXPECT_EQ(Session().run(loop, {arrayOf(4), Array()}, Mode::kTimingOnly).cycles,
            Session().run(loop, {arrayOf(4), arrayOf(1)}, Mode::kValues).cycles);
  EXPECT_THAT([&] { Session().run(loop, {Array(), arrayOf(1)}, Mode::kTimingOnly); },
              ThrowsMessage<Error>(HasSubstr("needs the values of input 0")));
}

TEST_F(Plans, DemandFollowsAValueThroughLaterTrips) {
  // The three values move one place each trip, and the first decides. The fourth stays.
  plan::Loop loop{blockOf(4), blockOf(4)};
  const std::vector<plan::ArrayId> in = loop.body.parameters;
  loop.condition.results = {loop.condition.parameters[0]};
  loop.body.results = {in[1], launch(loop.body, kDecrement, in[2]), in[0], in[3]};
  const Executable rotating = executableOf(std::move(loop), 4, 4);
  EXPECT_TRUE(rotating.isControlInput(0) && rotating.isControlInput(1) &&
              rotating.isControlInput(2));
  EXPECT_FALSE(rotating.isControlInput(3));
  const Result result =
      Session().run(rotating, {arrayOf(7), arrayOf(8), arrayOf(1), arrayOf(9)}, Mode::kValues);
  EXPECT_THAT(outputsOf(result), ElementsAre(0, 6, 8, 9));
}

TEST_F(Plans, ALoopThatNeverEndsFaults) {
  EXPECT_THAT(
      [&] {
        Session({.max_cycles = 50'000})
            .run(doublingLoop(), {arrayOf(-1), arrayOf(0)}, Mode::kValues);
      },
      ThrowsMessage<Error>(HasSubstr("a loop around kernels passed the limit")));
}

TEST_F(Plans, ABranchRunsOneCaseAndOutOfRangeTheLast) {
  plan::Branch branch{{blockOf(1), blockOf(1), blockOf(1)}};
  branch.cases[0].results = branch.cases[0].parameters;
  for (const KernelNumber kernel : {kDecrement, kDouble}) {
    plan::Block& block = branch.cases[kernel + 1];
    block.results = {launch(block, kernel, block.parameters[0])};
  }
  const Executable choice = executableOf(std::move(branch), 2, 1);
  EXPECT_TRUE(choice.isControlInput(0) && !choice.isControlInput(1));
  for (const auto& [index, want] : {std::pair(0, 10), {1, 9}, {2, 20}, {3, 20}, {-1, 20}})
    EXPECT_THAT(outputsOf(Session().run(choice, {arrayOf(index), arrayOf(10)}, Mode::kValues)),
                ElementsAre(want));
}

TEST(Errors, KeepEveryFieldThroughBytes) {
  const Error error({ErrorKind::kRefusal, std::string("a\0 3:b\n", 7), "E1", " remedy", "k.py:1",
                     true, "", "op"});
  const Error back = Error::deserialize(error.serialize());
  EXPECT_EQ(back.serialize(), error.serialize());
  EXPECT_EQ(back.fields().message, error.fields().message);
  EXPECT_EQ(back.fields().remedy, " remedy");
  EXPECT_EQ(back.kind(), ErrorKind::kRefusal);
}

TEST_F(Plans, OnlyATimingOnlyLaunchGivesUpTheRaceCheckForMemoryAndItSaysSo) {
  plan.kernels = {isa::parseListing(R"(tpusim-listing 2
    kernel "racy" device:"v5e"
    buffer b0 "in" hbm input s32[1] tiling:1x1 operand:0 result:0
    buffer b1 "x" smem scratch s32[1]
    buffer b2 "done" sflag scratch s32[1]
    site @0 "racy.py" 1 ""
    L0: body
      dma.general b0[0:+1] -> b1[0:+1], [b2 + 0]
    L1: body
      dma.general b1[0:+1] -> b0[0:+1], [b2 + 0]
    L2: body
      vwait.ge [b2 + 0], 8
    end)",
                                    "racy")};
  const Executable racy = executableOf(plan::Launch{0}, 1, 1);
  const auto run = [&](int64_t most, Mode mode) {
    return Session({.most_bytes_of_clocks = most}).run(racy, {arrayOf(1)}, mode);
  };
  EXPECT_THAT([&] { run(1 << 20, Mode::kTimingOnly); },
              ThrowsMessage<Error>(HasSubstr("data race")));
  EXPECT_THAT([&] { run(0, Mode::kValues); }, ThrowsMessage<Error>(HasSubstr("data race")));
  EXPECT_THAT(run(0, Mode::kTimingOnly).reports().front().warnings,
              ElementsAre(testing::Field(&Warning::code, "races-not-checked")));
}

}  // namespace
}  // namespace tpusim::runtime
