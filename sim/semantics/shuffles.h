// The instructions that move data inside and between vregs. `out` is never one of the inputs.
#pragma once

#include <cstdint>
#include <span>

#include "isa/alu.h"
#include "sim/state/vreg_pool.h"

namespace tpusim::sim {

/// The vreg that an instruction fills.
struct Destination {
  Vreg words;
  int sublanes;
  /// How many of the first words matter. An instruction may leave the others as they are.
  size_t size = size_t{isa::TensorCore::kLanes} * sublanes;
};

void pack(isa::Format from, isa::Format to, const uint32_t* low, const uint32_t* high,
          Destination out);
void unpack(isa::Format from, isa::Format to, const uint32_t* in, int part, Destination out);
void createMask(isa::Format format, int first_strip, int end_strip, int first_lane, int end_lane,
                Destination out);

void rotateSublanes(const uint32_t* in, int count, Destination out);
void permuteSublanes(const uint32_t* in, uint64_t digits, Destination out);
void gatherSublanes(const uint32_t* in, const uint32_t* indices, Destination out);
void combineHalves(const uint32_t* first, const uint32_t* second, int half, Destination out);

void rotateLanes(const uint32_t* in, int count, Destination out);
void broadcastLane(const uint32_t* in, int lane, Destination out);
void gatherLanes(const uint32_t* in, const uint32_t* indices, Destination out);
/// Combines lane i with lane i + 64, then i + 32 and so on. The chip's order is not public.
void reduceLanes(isa::Alu alu, isa::Format format, const uint32_t* in, Destination out);
/// Vreg `number` of the transpose of the stacked `rows`. Lanes beyond the last row are zero.
void transpose(std::span<const Vreg> rows, int number, Destination out);

}  // namespace tpusim::sim
