// The checkers' tables against plain arrays, and the rule by which loads borrow.
#include <gmock/gmock.h>

#include <random>

#include "isa/listing.h"
#include "sim/checks/bit_array.h"
#include "sim/checks/line_table.h"
#include "sim/checks/vector_clock.h"
#include "sim/core/borrowing.h"

namespace tpusim::sim {
namespace {

constexpr int64_t kSize = 768;

/// Its ends are multiples of `step`.
AddressRange randomRange(std::mt19937& random, int64_t step) {
  const auto end = [&] { return static_cast<int64_t>(random() % (kSize / step + 1)) * step; };
  return std::minmax({end(), end()});
}

TEST(BitArray, AgreesWithAnArrayOfFlags) {
  std::mt19937 random(1);
  BitArray bits;
  bits.resize(kSize);
  std::vector<char> plain(kSize);
  for (int trial = 0; trial < 500; ++trial) {
    const auto [first, end] = randomRange(random, 1);
    bits.fill(first, end, trial % 2 == 0);
    std::fill(plain.begin() + first, plain.begin() + end, trial % 2 == 0);
    const auto [low, high] = randomRange(random, 1);
    ASSERT_EQ(bits.count(low, high), std::count(plain.begin() + low, plain.begin() + high, 1));
    const int64_t set = std::ranges::find(plain, 1) - plain.begin();
    if (set < kSize) ASSERT_EQ(bits.firstSet(), set);
  }
}

TEST(LineTable, KeepsItsValuesAsItIsRefined) {
  std::mt19937 random(2);
  LineTable<int> table;
  std::vector<int> plain(kSize);
  for (int64_t step = 256; step > 0; step /= 2) {
    const auto [first, end] = randomRange(random, step);
    for (int& entry : table.write({first, end}, kSize)) ++entry;
    for (int64_t line = first; line < end; ++line) ++plain[line];
    for (int64_t line = 0; line < kSize; ++line) {
      const std::span<const int> entries = table.read({line, line + 1});
      ASSERT_EQ(entries.empty() ? 0 : entries[0], plain[line]) << step << " " << line;
    }
  }
  EXPECT_TRUE(table.write({-8, 0}, kSize).empty());
  EXPECT_TRUE(table.write({kSize, kSize + 8}, kSize).empty());
}

TEST(VectorClock, AgreesWithAnArrayOfEpochs) {
  constexpr int kCores = 40;
  using Plain = std::array<uint32_t, kCores>;
  std::mt19937 random(3);
  int64_t bytes = 0;
  {
    std::vector<std::pair<VectorClock, Plain>> cores;
    for (int core = 0; core < kCores; ++core)
      cores.emplace_back(VectorClock(core, bytes), Plain()).second[core] = 1;
    std::vector<std::pair<VectorClock, Plain>> sent;
    for (int trial = 0; trial < 2000; ++trial) {
      const int core = static_cast<int>(random() % kCores);
      auto& [clock, plain] = cores[core];
      sent.push_back(cores[core]);
      clock.tick();
      ++plain[core];
      const auto& [news, plain_news] = sent[random() % sent.size()];
      ASSERT_EQ(clock.knowsAllOf(news),
                std::ranges::equal(plain, plain_news, std::greater_equal()));
      clock.learn(news);
      for (int other = 0; other < kCores; ++other) {
        plain[other] = std::max(plain[other], plain_news[other]);
        ASSERT_EQ(clock[other], plain[other]);
      }
    }
    EXPECT_GT(bytes, 0);
  }
  EXPECT_EQ(bytes, 0);
}

TEST(Borrowing, NeedsNoLaterStoreAndARegisterThatIsWrittenAgain) {
  const isa::Program program = isa::parseListing(R"(tpusim-listing 1
L0:
  v0 = vld [b0 + 0 + 0] ss:1 sm:0xff
  v1 = vld [b1 + 0 + 0] ss:1 sm:0xff
  vst [b1 + 0 + 0] ss:1 sm:0xff, v0
  v0 = vld [b1 + 0 + 0] ss:1 sm:0xff
  v1 = vld [b0 + 0 + 0] ss:1 sm:0xff
  v0 = vadd.f32 v0, v1
end)",
                                                 "test");
  EXPECT_THAT(loadsThatMayBorrow(program.blocks[0]),
              testing::ElementsAre(true, false, false, true, false, false));
}

}  // namespace
}  // namespace tpusim::sim
