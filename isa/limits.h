// tpusim's own limits, which docs/reference/limits.md lists. None says anything about a TPU. Each
// is far above what real kernels need, and keeps a mistake from taking the host's memory, stack or
// time.
#pragma once

#include <cstdint>
#include <string_view>

namespace tpusim::limits {

/// The size of a module, a listing, a device file or a config.
constexpr int64_t kTextBytes = int64_t{256} << 20;
/// The nesting of regions, and of calls.
constexpr int kRegionDepth = 200;
/// The nesting of brackets and of attributes. A location nests once for each Python frame.
constexpr int kBracketDepth = 1000;
constexpr int kRank = 32;
constexpr double kElements = 0x1p40;
/// The total number of vregs in the results of a kernel's operations.
constexpr int64_t kUnrolledVregs = 1 << 23;
/// The operations of a loop after the compiler has unrolled it.
constexpr int64_t kUnrolledOperations = 1 << 20;
constexpr int64_t kInstructions = 1 << 24;
/// The calls that one run of a saved module makes.
constexpr int64_t kCalls = 1 << 20;
/// The grid steps of a bare Mosaic kernel, when the shape of an array has to be inferred from its
/// blocks.
constexpr int64_t kInferredSteps = 1 << 20;
constexpr int kChips = 1 << 17;

/// The host's memory, or what its control group leaves to the process.
int64_t hostMemory();
/// Throws if the host has less memory than `bytes`. `what` is the subject of the message "... would
/// take".
void requireHostMemory(double bytes, std::string_view what);

}  // namespace tpusim::limits
