// Boxes of reshaped and bitcast views, against their elements one by one.
#include "sim/memory/box.h"

#include <gtest/gtest.h>

#include <random>

namespace tpusim::sim {
namespace {

using isa::Format;

TEST(Box, ItsFormsInTheStorageHoldEveryElementOfAView) {
  const isa::ArrayType types[] = {{Format::kBf16, {4, 8, 256}},    {Format::kBf16, {32, 256}},
                                  {Format::kBf16, {2, 4, 8, 128}}, {Format::kS32, {4, 4, 256}},
                                  {Format::kS32, {32, 128}},       {Format::kS8, {2, 32, 256}}};
  std::mt19937 random(7);
  for (int trial = 0; trial < 500; ++trial) {
    const isa::Buffer base{.space = isa::Space::kHbm, .type = types[random() % std::size(types)]};
    const isa::Buffer view{.space = isa::Space::kHbm, .type = types[random() % std::size(types)]};
    Storage storage(base);
    Box box{&storage, {}, {}, &view};
    for (const int64_t whole : view.type.shape) {
      box.start.push_back(static_cast<int64_t>(random() % whole));
      box.size.push_back(1 + static_cast<int64_t>(random() % (whole - box.start.back())));
    }
    const Box bounds = box.boundsInStorage();
    ASSERT_TRUE(bounds.inBounds()) << box.str() << " in " << bounds.str();
    const Box simple = box.simplified();
    forEachRun(box, simple, [&](const Index& first, const Index& same, int /*count*/) {
      if (simple.view) return;
      EXPECT_EQ(flatten(first, view.type.shape), flatten(same, base.type.shape)) << box.str();
    });
    forEachRun(box, box, [&](const Index& first, const Index& /*same*/, int count) {
      box.forEachPart(first, count, [&](const isa::ViewPart& part) {
        Box run{&storage, part.base, Shape(part.base.size(), 1)};
        run.size.back() = part.count;
        EXPECT_TRUE(bounds.contains(run)) << box.str() << " in " << bounds.str();
      });
    });
  }
}

}  // namespace
}  // namespace tpusim::sim
