#include "sim/checks/shadow_memory.h"

#include <algorithm>
#include <cstring>

#include "sim/simd/simd.h"

namespace tpusim::sim {
namespace {

constexpr int kLanes = isa::TensorCore::kLanes;

constexpr std::array<uint32_t, kLanes> kZeros{};

bool allZero(const uint32_t* words, int count) {
  return std::memcmp(words, kZeros.data(), count * sizeof *words) == 0;
}

}  // namespace

ShadowMemory::ShadowMemory(const Storage& storage, bool is_tracked)
    : buffer_(&storage.buffer()), size_(storage.size()), is_tracked_(is_tracked) {}

void ShadowMemory::allocate() {
  if (!undefined_.empty()) return;
  undefined_.resize(size_);
  if (buffer_->space != isa::Space::kHbm) sites_.resize(size_);
  if (isTiled()) mixed_.resize(size_);
}

void ShadowMemory::undefine(int64_t first, int64_t end, uint32_t site) {
  if (!is_tracked_) return;
  allocate();
  undefined_.fill(first, end, true);
  if (isTiled()) mixed_.fill(first, end, false);
  if (sites_.empty()) {
    site_ = site;
  } else {
    std::fill(sites_.begin() + first, sites_.begin() + end, site);
  }
}

void ShadowMemory::undefine(const Box& box, uint32_t site) {
  if (!is_tracked_) return;
  std::array<uint32_t, kLanes> codes{};
  codes.fill(1);
  forEachRun(box, box, [&](const Index& first, const Index& /*same*/, int count) {
    box.forEachPart(first, count, [&](const isa::ViewPart& part) {
      write(part.base, part.count, codes.data(), site);
    });
  });
}

uint32_t* ShadowMemory::maskOf(int64_t line) {
  allocate();
  if (!masks_) masks_ = allocateAligned<uint32_t>(size_ * kLanes);
  uint32_t* mask = &masks_[line * kLanes];
  if (isMixed(line)) return mask;
  readLine(line, mask);
  undefined_.fill(line, line + 1, true);
  mixed_.fill(line, line + 1, true);
  return mask;
}

void ShadowMemory::settle(int64_t line) {
  if (isMixed(line) && allZero(&masks_[line * kLanes], kLanes)) define(line, line + 1);
}

void ShadowMemory::readLine(int64_t line, uint32_t* bits) const {
  if (isMixed(line)) {
    std::copy_n(&masks_[line * kLanes], kLanes, bits);
  } else {
    std::memset(bits, isDefined(line) ? 0 : 0xff, kLanes * sizeof *bits);
  }
}

void ShadowMemory::writeLine(int64_t line, const uint32_t* bits, const uint32_t* mask,
                             uint32_t site) {
  if (!is_tracked_) return;
  if (!bits && (!mask || isDefined(line))) return define(line, line + 1);
  uint32_t* own = maskOf(line);
  if (bits && !allZero(bits, kLanes)) sites_[line] = site;
  if (!bits) bits = kZeros.data();
  if (mask) {
    simd::select(mask, bits, own, own, kLanes);
  } else {
    std::copy_n(bits, kLanes, own);
  }
  settle(line);
}

std::optional<uint32_t> ShadowMemory::read(const Index& start, int count, uint32_t* codes) {
  if (!isTiled()) {
    const int64_t first = flatten(start, buffer_->type.shape);
    if (isDefined(first, first + count)) return std::nullopt;
    for (int i = 0; i < count; ++i) codes[i] = isDefined(first + i) ? 0 : 1;
    return siteOf(first + (std::find(codes, codes + count, 1) - codes));
  }
  const isa::Place place = buffer_->placeOf(start);
  if (isDefined(place.line)) return std::nullopt;
  simd::extractField(isa::bitsOf(buffer_->type.format), place.slot, maskOf(place.line) + place.lane,
                     codes, count);
  return allZero(codes, count) ? std::nullopt : std::optional(sites_[place.line]);
}

/// Without a site, every element is defined and `codes` is not read.
void ShadowMemory::write(const Index& start, int count, const uint32_t* codes,
                         std::optional<uint32_t> site) {
  if (!isTiled()) {
    const int64_t first = flatten(start, buffer_->type.shape);
    define(first, first + count);
    for (int i = 0; site && i < count; ++i) {
      if (codes[i] != 0) undefine(first + i, first + i + 1, *site);
    }
    return;
  }
  const isa::Place place = buffer_->placeOf(start);
  if (!site && isDefined(place.line)) return;
  std::array<uint32_t, kLanes> fields{};
  for (int i = 0; site && i < count; ++i) fields[i] = codes[i] ? ~0U : 0;
  simd::insertField(isa::bitsOf(buffer_->type.format), place.slot, fields.data(),
                    maskOf(place.line) + place.lane, count);
  if (site) sites_[place.line] = *site;
  settle(place.line);
}

std::optional<uint32_t> ShadowMemory::read(const Box& box, const Index& first, int count,
                                           uint32_t* codes) {
  std::fill_n(codes, count, 0);
  std::optional<uint32_t> site;
  if (isPristine()) return site;
  box.forEachPart(first, count, [&](const isa::ViewPart& part) {
    uint32_t own[kLanes];
    const std::optional<uint32_t> found = read(part.base, part.count, own);
    for (int i = 0; found && i < part.count; ++i) codes[part.first + i] |= own[i];
    if (found) site = found;
  });
  return site;
}

void ShadowMemory::write(const Box& box, const Index& first, int count, const uint32_t* codes,
                         std::optional<uint32_t> site) {
  if (!site && isPristine()) return;
  box.forEachPart(first, count, [&](const isa::ViewPart& part) {
    write(part.base, part.count, codes + part.first, site);
  });
}

void ShadowMemory::add(const Box& box, const Index& first, int count, const uint32_t* codes,
                       std::optional<uint32_t> site) {
  if (!site) return;
  uint32_t sums[kLanes];
  read(box, first, count, sums);
  for (int i = 0; i < count; ++i) sums[i] |= codes[i];
  write(box, first, count, sums, site);
}

void copy(ShadowMemory& from, const Box& source, ShadowMemory& to, const Box& target) {
  if (!to.is_tracked_ || (from.isPristine() && to.isPristine())) return;
  // The common case, a copy of defined data into whole lines or elements, is handled by ranges.
  bool is_usual = !source.view && !target.view && target.fillsLines();
  if (is_usual && !from.undefined_.empty()) {
    source.forEachRange(
        [&](int64_t first, int64_t end) { is_usual = is_usual && from.isDefined(first, end); });
  }
  if (is_usual)
    return target.forEachRange([&](int64_t first, int64_t end) { to.define(first, end); });
  std::array<uint32_t, kLanes> codes{};
  forEachRun(source, target, [&](const Index& here, const Index& there, int count) {
    if (!source.view && !target.view)
      return to.write(there, count, codes.data(), from.read(here, count, codes.data()));
    to.write(target, there, count, codes.data(), from.read(source, here, count, codes.data()));
  });
}

std::pair<int64_t, int64_t> ShadowMemory::undefinedElements() const {
  if (isDefined(0, size_)) return {0, 0};
  return {undefined_.count(0, size_), undefined_.firstSet()};
}

}  // namespace tpusim::sim
