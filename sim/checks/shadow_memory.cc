#include "sim/checks/shadow_memory.h"

#include <algorithm>
#include <cstring>

#include "sim/simd/simd.h"

namespace tpusim::sim {
namespace {

using isa::kLanes;

constexpr std::array<uint32_t, kLanes> kZeros{};

bool allZero(const uint32_t* words, int count) {
  return std::memcmp(words, kZeros.data(), count * sizeof *words) == 0;
}

}  // namespace

ShadowMemory::ShadowMemory(const Storage& storage)
    : buffer_(&storage.buffer()), size_(storage.size()) {
  if (buffer_->input < 0 && buffer_->space != isa::Space::kSemaphore)
    states_.assign(size_, kUndefined);
  if (buffer_->space != isa::Space::kHbm) sites_.assign(size_, kUnread);
}

void ShadowMemory::undefine(int64_t address, uint32_t site) {
  states_[address] = kUndefined;
  sites_[address] = site;
}

uint32_t* ShadowMemory::maskOf(int64_t line) {
  if (!masks_) masks_ = hwy::AllocateAligned<uint32_t>(size_ * kLanes);
  if (!masks_) throw std::bad_alloc();
  uint32_t* mask = &masks_[line * kLanes];
  if (states_[line] != kMixed) readLine(line, mask);
  states_[line] = kMixed;
  return mask;
}

void ShadowMemory::settle(int64_t line) {
  if (states_[line] == kMixed && allZero(&masks_[line * kLanes], kLanes)) states_[line] = kDefined;
}

void ShadowMemory::readLine(int64_t line, uint32_t* bits) const {
  if (states_[line] == kMixed) {
    std::copy_n(&masks_[line * kLanes], kLanes, bits);
  } else {
    std::memset(bits, states_[line] == kDefined ? 0 : 0xff, kLanes * sizeof *bits);
  }
}

void ShadowMemory::writeLine(int64_t line, const uint32_t* bits, const uint32_t* mask,
                             uint32_t site) {
  if (!bits && (!mask || isDefined(line))) return define(line);
  uint32_t* own = maskOf(line);
  if (bits && !allZero(bits, kLanes)) sites_[line] = site;
  if (!bits) bits = kZeros.data();
  mask ? simd::select(mask, bits, own, own, kLanes) : void(std::copy_n(bits, kLanes, own));
  settle(line);
}

std::optional<uint32_t> ShadowMemory::read(const Index& start, int count, uint32_t* codes) {
  if (states_.empty()) return std::nullopt;
  if (!isTiled()) {
    const int64_t first = flatten(start, buffer_->type.shape);
    std::copy_n(&states_[first], count, codes);
    const auto found = std::find(codes, codes + count, kUndefined);
    return found == codes + count ? std::nullopt : std::optional(siteOf(first + (found - codes)));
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
  if (!site && states_.empty()) return;
  if (!isTiled()) {
    states_.resize(size_);
    const int64_t first = flatten(start, buffer_->type.shape);
    std::fill_n(&states_[first], count, kDefined);
    for (int i = 0; site && i < count; ++i) {
      if (codes[i] == 0) continue;
      states_[first + i] = kUndefined;
      (sites_.empty() ? site_ : sites_[first + i]) = *site;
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

void copy(ShadowMemory& from, const Box& source, ShadowMemory& to, const Box& target) {
  // The usual copies, of a defined operand into whole lines, go a line at a time.
  if (from.states_.empty() && to.isTiled() && target.fillsLines()) {
    for (const int64_t line : target.addresses()) to.define(line);
    return;
  }
  std::array<uint32_t, kLanes> codes{};
  forEachStretch(source, target, [&](const Index& here, const Index& there, int count) {
    if (!source.view && !target.view)
      return to.write(there, count, codes.data(), from.read(here, count, codes.data()));
    // Through a view, an element of the base is defined or undefined as a whole.
    std::array<uint32_t, kLanes> any{};
    std::optional<uint32_t> site;
    source.forEachPart(here, count, [&](const isa::ViewPart& part) {
      const std::optional<uint32_t> found = from.read(part.base, part.count, codes.data());
      for (int i = 0; found && i < part.count; ++i) any[part.first + i] |= codes[i];
      if (found) site = found;
    });
    target.forEachPart(there, count, [&](const isa::ViewPart& part) {
      to.write(part.base, part.count, &any[part.first], site);
    });
  });
}

std::pair<int64_t, int64_t> ShadowMemory::undefinedElements() const {
  const void* first =
      states_.empty() ? nullptr : std::memchr(states_.data(), kUndefined, states_.size());
  if (!first) return {0, 0};
  return {std::ranges::count(states_, kUndefined),
          static_cast<const State*>(first) - states_.data()};
}

}  // namespace tpusim::sim
