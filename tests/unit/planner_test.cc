// Each plan is compiled, scheduled and run on the simulator, on vregs whose elements all differ.
#include <gtest/gtest.h>

#include <random>

#include "compiler/layout/views.h"
#include "compiler/lower/planner/lines.h"
#include "compiler/lower/planner/planner.h"
#include "compiler/lower/planner/single_movement.h"
#include "runtime/session.h"

namespace tpusim::compiler {
namespace {

constexpr int kLanes = isa::TensorCore::kLanes;

template <typename T>
T oneOf(std::mt19937& random, std::initializer_list<T> choices) {
  return choices.begin()[random() % choices.size()];
}

Layout randomLayout(std::mt19937& random, const Shape& shape, int bits, int sublanes) {
  std::vector<int> axes(shape.size());
  std::iota(axes.rbegin(), axes.rend(), 0);
  if (random() % 5 == 0) std::ranges::shuffle(axes, random);
  Layout layout = Layout::native(bits, sublanes, {axes[1], axes[0]}).fittedTo(shape);
  for (const Direction direction : {kRows, kColumns}) {
    if (layout.axes[direction] == kNoAxis && random() % 2 == 0) return layout.replicated(direction);
  }
  const int strip_bits = layout.map.inputBits() - kLaneBits;
  layout = Layout::tiled(bits, sublanes, 1 << random() % (strip_bits + 1), layout.axes);
  LinearMap::Bases bases = layout.map.bases();
  for (int mixes = oneOf(random, {0, 0, 0, 1, 4}); mixes > 0; --mixes) {
    const size_t one = kLaneBits + random() % strip_bits;
    const size_t other = kLaneBits + random() % strip_bits;
    if (one == other || random() % 2 == 0) {
      std::swap(bases[one], bases[other]);
    } else {
      bases[one] ^= bases[other];
    }
  }
  layout.map = LinearMap(bases);
  for (const Direction direction : {kRows, kColumns})
    layout.offsets[direction] =
        random() % 3 == 0 ? static_cast<int>(random() % layout.window(direction)) : 0;
  return layout;
}

/// Calls `visit(word, shift, element)` for every place that holds an element.
void forEachPlace(const Tiles& tiles, auto&& visit) {
  const Layout& layout = tiles.layout();
  const int packing = 32 / layout.bits;
  const int columns = layout.axes[kColumns];
  const int64_t step =
      columns == kNoAxis ? 0
                         : product(Shape(tiles.shape().begin() + columns + 1, tiles.shape().end()));
  forEachIndex(tiles.grid(), [&](const Index& cell) {
    for (int number = 0; number < layout.strips(); ++number) {
      const std::optional<Strip> strip = tiles.stripAt(cell, number);
      const int64_t line = flatten(cell, tiles.grid()) * layout.sublanes() + number / packing;
      for (int lane = strip ? strip->first_lane : 0; strip && lane < strip->end_lane; ++lane)
        visit(line * kLanes + lane, number % packing * layout.bits,
              flatten(strip->first, tiles.shape()) + (lane - strip->first_lane) * step);
    }
  });
}

/// How many places of the result hold the wrong element. An element's code is its position, and a
/// narrow one takes a run for each digit of that.
int64_t misplaced(const isa::Generation& chip, const Shape& shape, const Layout& from,
                  const Layout& to, MoveMethod method) {
  const runtime::Executable executable(
      plan::planOf(conversionProgram(chip, shape, from, to, method), chip));
  const uint32_t field = isa::lowBits(from.bits);
  int64_t wrong = 0;
  for (int digit = 0; product(shape) >> digit != 0; digit += from.bits) {
    runtime::Array input{executable.inputTypes()[0]};
    std::vector<uint32_t> words(product(input.type.shape), 0xa5a5a5a5);
    forEachPlace(Tiles(shape, from), [&](int64_t word, int shift, int64_t element) {
      words[word] = (words[word] & ~(field << shift)) | (element >> digit & field) << shift;
    });
    const auto bytes = std::as_bytes(std::span(words));
    input.bytes.assign(bytes.begin(), bytes.end());
    const runtime::Result run =
        runtime::Session({.checks = false}).run(executable, {input}, runtime::Mode::kValues);
    forEachPlace(Tiles(shape, to), [&](int64_t word, int shift, int64_t element) {
      wrong += (run.outputs[0].array.codeAt(word) >> shift & field) != (element >> digit & field)
                   ? 1
                   : 0;
    });
  }
  return wrong;
}

TEST(Planner, ConvertsBetweenTenThousandRandomPairs) {
  std::mt19937 random(0);
  for (int pair = 0; pair < 10'000; ++pair) {
    const isa::Generation& chip =
        isa::builtInGenerations()[pair % isa::builtInGenerations().size()];
    const int bits = oneOf(random, {32, 16, 8, 4, 2});
    Shape shape{oneOf<int64_t>(random, {1, 2, 5, 8, 19}), oneOf<int64_t>(random, {1, 7, 128, 200})};
    if (random() % 40 == 0)
      shape = {oneOf<int64_t>(random, {8, 70}), oneOf<int64_t>(random, {300, 1100})};
    else if (random() % 8 == 0)
      shape.insert(shape.begin(), 2);
    const Layout from = randomLayout(random, shape, bits, chip.sublanes);
    const Layout to = randomLayout(random, shape, bits, chip.sublanes);
    const MoveMethod method = oneOf(random, {MoveMethod::kCheapest, MoveMethod::kCheapest,
                                             MoveMethod::kInRegisters, MoveMethod::kThroughVmem});
    ASSERT_EQ(misplaced(chip, shape, from, to, method), 0)
        << "pair " << pair << " on " << chip.name << ": " << from.str() << " to " << to.str();
  }
}

TEST(Planner, ATripLongerThanItsScratchStillArrives) {
  const isa::Generation chip = isa::loadGeneration("v5e");
  EXPECT_EQ(misplaced(chip, {16, 20'000}, Layout::native(32, 8, {0, 1}),
                      Layout::tiled(32, 8, 1, {0, 1}), MoveMethod::kCheapest),
            0);
}

std::map<Opcode, int> planFor(const Shape& shape, const Layout& from, const Layout& to) {
  const isa::Generation chip = isa::loadGeneration("v5e");
  const runtime::Executable executable(
      plan::planOf(conversionProgram(chip, shape, from, to, MoveMethod::kCheapest), chip));
  std::map<Opcode, int> counts;
  for (const isa::Block& block : executable.kernels()[0]->program().blocks) {
    for (const isa::Instruction& instruction : block.instructions) {
      if (instruction.cause == isa::Cause::kRelayout) ++counts[instruction.opcode];
    }
  }
  return counts;
}

TEST(Planner, TakesTheCheapestWay) {
  using Counts = std::map<Opcode, int>;
  const auto tiles = [](int rows) { return Layout::tiled(32, 8, rows, {0, 1}); };
  EXPECT_EQ(planFor({64, 1024}, tiles(8), tiles(4)),
            Counts({{Opcode::kVCombineLow, 32}, {Opcode::kVCombineHigh, 32}}));
  // One load for each store shows that the pitch avoids every bank conflict.
  EXPECT_EQ(planFor({64, 1024}, tiles(8), tiles(1)),
            Counts({{Opcode::kVLoad, 64}, {Opcode::kVStore, 64}}));
  EXPECT_EQ(planFor({1, 128}, tiles(8), tiles(1)), Counts());
}

TEST(StridedAccess, AStrideTakesAnInstructionForEachLineInOneBank) {
  const isa::Generation chip = isa::loadGeneration("v6e");
  for (int64_t stride = -40; stride <= 70; ++stride) {
    LineMap lines;
    for (int sublane = 0; sublane < 8; ++sublane) lines.emplace_back(1000 + sublane * stride);
    const int64_t expected = stride == 0 ? 1 : std::max<int64_t>(1, 8 * std::gcd(stride, 32) / 32);
    EXPECT_EQ(std::ssize(cover(lines, chip)), expected) << stride;
  }
}

TEST(Views, AFreeReshapeLeavesEachElementInItsPlace) {
  std::mt19937 random(0);
  int free = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    const Shape from{oneOf<int64_t>(random, {1, 2, 3}), oneOf<int64_t>(random, {1, 4, 8, 24}),
                     oneOf<int64_t>(random, {1, 64, 128, 512, 1024})};
    Shape to{product(from)};
    for (const int64_t inner :
         {oneOf<int64_t>(random, {64, 128, 256, 1024}), oneOf<int64_t>(random, {1, 2, 8, 0})}) {
      if (inner > 0 && to[0] % inner == 0)
        to.insert(to.begin(), std::exchange(to[0], inner) / inner);
    }
    const Layout before = randomLayout(random, from, oneOf(random, {32, 16}), 8);
    const std::optional<Layout> after = regrouped(before, from, to);
    if (!after) continue;
    ++free;
    Tiles source(from, before);
    source.generate([&](const Index& cell) { return imm(flatten(cell, source.grid())); });
    const Tiles result = renamed(source, to, *after);
    for (int64_t element = 0; element < product(from); element += 37) {
      const Position was = source.find(unflatten(element, from));
      const Position is = result.find(unflatten(element, to));
      ASSERT_TRUE(was.vreg == is.vreg && was.strip == is.strip && was.lane == is.lane)
          << before.str() << " to " << after->str();
    }
  }
  EXPECT_GT(free, 200);
  EXPECT_EQ(regrouped(Layout::native(32, 8, {0, 1}), {8, 128}, {1024}),
            Layout::tiled(32, 8, 1, {kNoAxis, 0}));
  EXPECT_EQ(regrouped(Layout::native(32, 8, {0, 1}), {32, 512}, {128, 128}), std::nullopt);
}

}  // namespace
}  // namespace tpusim::compiler
