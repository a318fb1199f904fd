#include "compiler/layout/layout.h"

#include <gtest/gtest.h>

#include "compiler/lower/tiles.h"
#include "isa/buffer.h"

namespace tpusim::compiler {
namespace {

TEST(Layout, PrintsAndParses) {
  const Layout layout = Layout::tiled(16, 8, 8, {0, 1});
  EXPECT_EQ(layout.str(), "axes(0,1) offsets(0,0) slot(r0) sublane(r1,r2,c7) lane(c0..c6)");
  for (const Layout& each : {layout, Layout::native(32, 16, {2, 0}).replicated(kColumns),
                             Layout::native(4, 8, {0, 1})}) {
    EXPECT_EQ(Layout::parse(each.str()), each);
  }
}

TEST(Layout, HasMosaicsNames) {
  for (const char* text : {"{3,70},(8,128)", "{0,0},(16,128),T", "{0,1000},(1,128)"}) {
    EXPECT_EQ(Layout::parseBrief(text, 16, 8, {20, 300}).value_or(Layout()).brief({20, 300}), text);
  }
  EXPECT_EQ(Layout::parseBrief("{*,0},(8,128)", 32, 8, {1, 300}),
            Layout::native(32, 8, {kNoAxis, 1}).replicated(kRows));
  for (const char* text : {"{*,0},(8,128)", "{8,0},(8,128)", "(16,128)", "(3,128)", "(0,128)", ""})
    EXPECT_EQ(Layout::parseBrief(text, 32, 8, {20, 300}), std::nullopt) << text;
}

TEST(Layout, RefusesAMapThatMissesElements) {
  EXPECT_TRUE(Layout::parse("axes(0,1) offsets(0,0) slot() sublane(r0^r1,r1,r2) lane(c0..c6)"));
  EXPECT_FALSE(Layout::parse("axes(0,1) offsets(0,0) slot() sublane(r0^r1,r0^r1,r2) lane(c0..c6)"));
  EXPECT_FALSE(Layout::parse("axes(0,1) offsets(0,0) slot() sublane(r0,r1,r3) lane(c0..c6)"));
  EXPECT_FALSE(Layout::parse("axes(0,1) offsets(8,0) slot() sublane(r0,r1,r2) lane(c0..c6)"));
}

TEST(Layout, UnpackingSplitsTheLastStripBit) {
  EXPECT_EQ(Layout::tiled(16, 8, 8, {0, 1}).resized(32, 8), Layout::native(32, 8, {0, 1}));
  EXPECT_EQ(Layout::native(32, 8, {0, 1}).resized(8, 32), Layout::native(8, 8, {0, 1}));
}

TEST(Tiles, FindsEachElementWhereItsStripSaysItIs) {
  Layout layout = Layout::tiled(16, 8, 8, {1, 0});
  layout.offsets = {3, 70};
  Tiles tiles({300, 21}, layout);
  EXPECT_EQ(tiles.grid(), Shape({2, 3}));
  tiles.generate([&](const Index& cell) { return isa::imm(flatten(cell, tiles.grid())); });
  forEachIndex(tiles.shape(), [&](const Index& element) {
    const Position position = tiles.find(element);
    const std::optional<Strip> strip =
        tiles.stripAt(unflatten(position.vreg.value, tiles.grid()), position.strip);
    ASSERT_TRUE(strip);
    ASSERT_EQ(Index({strip->first[0] + position.lane - strip->first_lane, strip->first[1]}),
              element);
  });
}

TEST(Buffer, AdjacentRowsShareAWord) {
  const isa::Buffer buffer{.type = {isa::Format::kBf16, {9, 130}}, .tiling = {2, 8}};
  const isa::Place place = buffer.placeOf({3, 129});
  EXPECT_EQ(std::tuple(place.line, place.lane, place.slot), std::tuple(5, 1, 1));
  EXPECT_EQ(buffer.bytes(), 16 * 256 * 2);
}

}  // namespace
}  // namespace tpusim::compiler
