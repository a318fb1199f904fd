// The laws of the algebra, on random maps. Many have free bits, and some have no bits at all.
#include "compiler/layout/linear_map.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <set>

namespace tpusim::compiler {
namespace {

class Laws : public testing::Test {
 protected:
  static constexpr int kTrials = 2000;

  uint32_t below(uint32_t limit) { return random_() % limit; }

  /// Into `low` bits of the first field and `high` of the second.
  LinearMap randomMap(int inputs, int low, int high) {
    LinearMap::Bases bases(inputs);
    for (uint32_t& basis : bases)
      basis = below(4) == 0 ? 0 : below(1 << low) | below(1 << high) << LinearMap::kFieldBits;
    return LinearMap(bases);
  }
  LinearMap randomMap() {
    return randomMap(static_cast<int>(below(8)), static_cast<int>(below(5)),
                     static_cast<int>(below(4)));
  }
  /// One whose outputs are inputs of `outer`.
  LinearMap into(const LinearMap& outer) {
    return randomMap(static_cast<int>(below(8)), outer.inputBits(), 0);
  }

  static std::set<uint32_t> imageOf(const LinearMap& map) {
    std::set<uint32_t> image;
    for (uint32_t input = 0; input < 1U << map.inputBits(); ++input) image.insert(map(input));
    return image;
  }

 private:
  std::mt19937 random_{0};
};

TEST_F(Laws, CompositionAppliesOneMapAfterTheOtherAndAssociates) {
  for (int trial = 0; trial < kTrials; ++trial) {
    const LinearMap a = randomMap();
    const LinearMap b = into(a);
    const LinearMap c = into(b);
    const uint32_t input = below(1 << b.inputBits());
    ASSERT_EQ(a.after(b)(input), a(b(input)));
    ASSERT_EQ(a.after(b).after(c), a.after(b.after(c)));
    ASSERT_EQ(a.after(LinearMap::identity(a.inputBits())), a);
  }
}

TEST_F(Laws, TheProductAssociatesAndAddsRanks) {
  for (int trial = 0; trial < kTrials; ++trial) {
    const LinearMap a = randomMap();
    const LinearMap b = randomMap();
    const LinearMap c = randomMap();
    ASSERT_EQ((a * b) * c, a * (b * c));
    ASSERT_EQ(LinearMap() * a, a);
    ASSERT_EQ(a * LinearMap(), a);
    ASSERT_EQ((a * b).rank(), a.rank() + b.rank());
    ASSERT_EQ((a * b).slice(0, a.inputBits()), a);
  }
  EXPECT_EQ(LinearMap::identity(2) * LinearMap::identity(3), LinearMap::identity(5));
}

TEST_F(Laws, DivisionUndoesTheProductAndNothingElse) {
  for (int trial = 0; trial < kTrials; ++trial) {
    const LinearMap tile = randomMap();
    const LinearMap other = randomMap();
    ASSERT_EQ((tile * other).dividedBy(tile), other);
    const std::optional<LinearMap> quotient = other.dividedBy(tile);
    ASSERT_TRUE(!quotient || tile * *quotient == other);
  }
  EXPECT_EQ(LinearMap({0b01, 0b11}).dividedBy(LinearMap::identity(1)), std::nullopt);
}

TEST_F(Laws, RankAndNullSpaceAgreeWithCounting) {
  for (int trial = 0; trial < kTrials; ++trial) {
    const LinearMap map = randomMap();
    const LinearMap null(map.nullSpace());
    ASSERT_EQ(imageOf(map).size(), 1U << map.rank());
    ASSERT_EQ(null.rank() + map.rank(), map.inputBits());
    ASSERT_EQ(map.after(null), LinearMap::zeros(null.inputBits()));
  }
}

TEST_F(Laws, ReplicationRepeatsEveryImage) {
  for (int trial = 0; trial < kTrials; ++trial) {
    const LinearMap map = randomMap();
    const LinearMap copies = LinearMap::zeros(2) * map;
    const uint32_t input = below(1 << copies.inputBits());
    ASSERT_EQ(copies(input), map(input >> 2));
    ASSERT_EQ(copies.freeBits(), map.freeBits() << 2 | 3);
  }
}

TEST_F(Laws, SolveSucceedsJustWhereTheImageSuffices) {
  for (int trial = 0; trial < kTrials; ++trial) {
    const LinearMap map = randomMap();
    const LinearMap target = trial % 2 == 0 ? map.after(into(map)) : randomMap();
    const std::optional<LinearMap> solution = map.solve(target);
    ASSERT_EQ(solution.has_value(), std::ranges::includes(imageOf(map), imageOf(target)));
    ASSERT_TRUE(!solution ||
                (map.after(*solution) == target && (solution->reach() & map.freeBits()) == 0));
  }
}

TEST_F(Laws, AnInverseUndoesABijection) {
  int bijections = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    const LinearMap map = randomMap(4, 2, 2);
    const std::optional<LinearMap> inverse = map.inverse();
    ASSERT_EQ(inverse.has_value(), imageOf(map).size() == 16);
    ASSERT_TRUE(!inverse || inverse->after(map) == LinearMap::identity(4));
    bijections += inverse ? 1 : 0;
  }
  EXPECT_GT(bijections, 100);
}

}  // namespace
}  // namespace tpusim::compiler
