// tpusim's own limits, which docs/limits.md lists. None says anything about a TPU. Each is far
// above what real kernels need, and keeps a mistake from taking the host's memory, stack or time.
#pragma once

#include <cstdint>
#include <string_view>

namespace tpusim::limits {

/// A module, a listing, a device file or a config.
constexpr int64_t kTextBytes = int64_t{256} << 20;
/// Regions in regions, and functions that call functions.
constexpr int kRegionDepth = 200;
/// Brackets in brackets, and attributes in attributes. A location nests once for each Python frame.
constexpr int kBracketDepth = 1000;
constexpr int kRank = 32;
constexpr double kElements = 0x1p40;
/// The vregs that all operations of a kernel give, each counted once.
constexpr int64_t kUnrolledVregs = 1 << 23;
/// Of a loop that asks the compiler to unroll it.
constexpr int64_t kUnrolledOperations = 1 << 20;
constexpr int64_t kInstructions = 1 << 24;
/// Made in one run of a saved module.
constexpr int64_t kCalls = 1 << 20;
/// Of the grid of bare Mosaic, if the shape of an array has to be found from its blocks.
constexpr int64_t kInferredSteps = 1 << 20;
constexpr int kChips = 1 << 17;

/// The host's memory, or what its control group leaves to the process.
int64_t hostMemory();
/// Throws if that is less than `bytes`. `what` is the subject of "... would take".
void requireHostMemory(double bytes, std::string_view what);

}  // namespace tpusim::limits
