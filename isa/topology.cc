#include "isa/topology.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>

#include "isa/error.h"
#include "isa/generation.h"
#include "isa/limits.h"

namespace tpusim::isa {
namespace {

/// Keeps a product of three sides from overflowing.
constexpr int kLongestSide = 1 << 20;

/// Zero unless the text is a number from 1 to `kLongestSide`.
int countIn(std::string_view text) {
  int count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  const bool is_whole = error == std::errc() && end == text.data() + text.size();
  return is_whole && count > 0 && count <= kLongestSide ? count : 0;
}

bool isWholeCubes(const Shape& shape, const Generation& chip) {
  return chip.ici.cube > 0 &&
         std::ranges::all_of(shape, [&](int64_t size) { return size % chip.ici.cube == 0; });
}

/// Whether a slice of this shape exists. Optical switches can join whole cubes in any shape, and
/// any other slice must be a part of the pod.
bool fitsPod(Shape shape, const Generation& chip) {
  Shape pod = chip.ici.pod;
  if (isWholeCubes(shape, chip)) return product(shape) <= product(pod);
  std::ranges::sort(shape);
  std::ranges::sort(pod);
  return std::ranges::equal(shape, pod, std::less_equal());
}

}  // namespace

Shape parseSliceShape(std::string_view text) {
  Shape shape;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find_first_of("xX", start), text.size());
    shape.push_back(countIn(text.substr(start, end - start)));
    if (shape.back() == 0 || shape.size() > 3) return {};
    start = end + 1;
  }
  return shape;
}

Topology::Topology(Shape shape, int slices, const Generation& chip)
    : shape_(std::move(shape)), slices_(slices) {
  if (product(shape_) > limits::kChips / slices)
    badInput("the topology {} has more than {} chips, which is tpusim's limit", str(),
             limits::kChips);
  for (size_t axis = 0; axis < shape_.size(); ++axis) {
    if (shape_[axis] > 2 && (isWholeCubes(shape_, chip) || shape_[axis] == chip.ici.wrap_length))
      wraps_ |= 1U << axis;
  }
}

Topology Topology::parse(std::string_view text, const Generation& chip) {
  const size_t colon = text.find(':');
  Shape shape = parseSliceShape(text.substr(0, colon));
  const int slices = colon == std::string_view::npos ? 1 : countIn(text.substr(colon + 1));
  if (shape.empty() || slices == 0) {
    badInput("'{}' is not a topology: write one such as 2x4 or 4x4x4, or 2x4:3 for three slices",
             text);
  }
  const size_t axes = chip.ici.pod.size();
  while (shape.size() > axes && shape.back() == 1) shape.pop_back();
  if (shape.size() > axes) {
    badInput("{} cannot form the topology {}: its chips are joined along {} axes", chip.name, text,
             axes);
  }
  shape.resize(axes, 1);
  if (!fitsPod(shape, chip)) {
    badInput("{} cannot form the topology {}: it does not fit the largest slice, {}", chip.name,
             text, fmt::join(chip.ici.pod, "x"));
  }
  return {shape, slices, chip};
}

Topology Topology::fitting(int chips, const Generation& chip, int slices) {
  const Shape& pod = chip.ici.pod;
  if (chips > product(pod)) {
    badInput(
        "the largest slice of {} is {}, which is too small for {} chips. A topology such as "
        "{}:{} joins several",
        chip.name, fmt::join(pod, "x"), chips, fmt::join(pod, "x"), ceilDiv(chips, product(pod)));
  }
  // 1x1, 2x2, 2x4, 4x4, 4x8, ... and 1x1x1, 2x2x1, 2x2x2, 2x2x4, 2x4x4, ...
  Shape shape(pod.size(), 1);
  if (chips > 1) std::fill_n(shape.begin(), std::min<size_t>(shape.size(), 2), 2);
  while (product(shape) < chips) *std::min_element(shape.rbegin(), shape.rend()) *= 2;
  return {fitsPod(shape, chip) ? shape : pod, slices, chip};
}

std::string Topology::str() const {
  return fmt::format("{}{}", fmt::join(shape_, "x"),
                     slices_ > 1 ? fmt::format(":{}", slices_) : "");
}

Index Topology::offsetBetween(int source, int target) const {
  const Index from = coordinatesOf(source);
  Index offset = coordinatesOf(target);
  for (size_t axis = 0; axis < shape_.size(); ++axis) {
    offset[axis] -= from[axis];
    if (!wraps(axis)) continue;
    const int64_t size = shape_[axis];
    const int64_t forward = (offset[axis] + size) % size;
    // For a chip exactly half way round the ring, alternate sources go opposite ways, so that both
    // directions carry the same load.
    const bool goes_back = 2 * forward == size ? from[axis] % 2 == 1 : 2 * forward > size;
    offset[axis] = goes_back ? forward - size : forward;
  }
  return offset;
}

Topology Topology::foldedTo(const Shape& cell) const {
  const auto divides = [](int64_t part, int64_t whole) { return part > 0 && whole % part == 0; };
  if (slices_ > 1 || !std::ranges::equal(cell, shape_, divides))
    badInput("a cell of {} does not tile the topology {}", fmt::join(cell, "x"), str());
  Topology folded = *this;
  folded.cell_ = cell;
  return folded;
}

Index Topology::placeInCell(int chip) const {
  Index place = coordinatesOf(chip);
  for (size_t axis = 0; axis < cell_.size(); ++axis) place[axis] %= cell_[axis];
  return place;
}

int Topology::standInFor(int chip) const {
  return static_cast<int>(flatten(placeInCell(chip), shape_));
}

int Topology::positionInCell(int chip) const {
  return static_cast<int>(flatten(placeInCell(chip), cell_));
}

Route Topology::route(int source, int target) const {
  if (sliceOf(source) != sliceOf(target)) return {{source, kDcn}, {kDcn, target}};
  const int first_chip = sliceOf(source) * chipsPerSlice();
  const Index offset = offsetBetween(source, target);
  Index place = coordinatesOf(source);
  Route links;
  for (size_t axis = 0; axis < shape_.size(); ++axis) {
    for (int64_t left = std::abs(offset[axis]); left > 0; --left) {
      if (isFolded()) {
        source = standInFor(source);
        place = coordinatesOf(source);
      }
      place[axis] = (place[axis] + (offset[axis] > 0 ? 1 : shape_[axis] - 1)) % shape_[axis];
      const int next = first_chip + static_cast<int>(flatten(place, shape_));
      links.push_back({std::exchange(source, next), next});
    }
  }
  return links;
}

}  // namespace tpusim::isa
