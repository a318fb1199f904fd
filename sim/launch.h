// Describes a launch: its program, its devices, its arrays and its options. sim/run.h runs it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <vector>

#include "isa/generation.h"
#include "isa/program.h"
#include "sim/events.h"

namespace tpusim::sim {

class BlockCache;
class Inspector;

/// Row-major host arrays, in the order of `Program::inputs` and `Program::outputs`.
struct LaunchArrays {
  /// In a timing-only launch, only the control inputs need to be given, and the others may be null.
  std::vector<const std::byte*> inputs;
  /// Empty for a timing-only launch, which counts the same cycles and computes no results.
  std::vector<std::byte*> outputs;
  /// Optional. For each output, receives the site that stored each element, or `kNoOrigin`.
  std::vector<std::vector<uint32_t>*> origins;
};
constexpr uint32_t kNoOrigin = UINT32_MAX;

/// For each result of a kernel that is an array of semaphores, their handles; see
/// persistent_state.h.
using Handles = std::map<int, std::vector<int32_t>>;

/// One chip's part in a launch.
struct Device {
  int chip = 0;
  /// The logical id by which the kernel knows it. If the kernel talks to other devices, this must
  /// be its position in `Launch::devices`.
  int id = 0;
};

/// Runs a scheduled program, which must pass `isa::verify`, on some chips. It starts on all its
/// cores at once, when the earlier launches of the run that use any of those chips have ended.
struct Launch {
  const isa::Program* program;
  std::vector<Device> devices;
  /// Returns the arrays of the device at a position in `devices`. It is called when the launch
  /// starts, and the arrays must stay valid until it ends.
  std::function<LaunchArrays(size_t device)> arrays;
  /// If set, receives the semaphores that the kernel returns. A timing-only launch has them too.
  Handles* handles = nullptr;
  /// If set, sees every instruction of a launch that computes values.
  Inspector* inspector = nullptr;
  /// If set, saves the host from compiling the program's blocks again in each launch.
  BlockCache* block_cache = nullptr;
};

enum class MxuNumerics : uint8_t {
  kAuto,   ///< The chip's own summation where it is coarser than f32's, and otherwise the fast one.
  kFast,   ///< Operands rounded as on the chip, then f32 sums in a fixed order.
  kExact,  ///< The chip's own summation. A launch fails where that is not known.
};
/// Throws unless the name is "auto", "fast" or "exact".
MxuNumerics mxuNumericsNamed(std::string_view name);

/// Whether a data race is a fault or a warning.
enum class Races : uint8_t { kFault, kWarn };
/// Throws unless the name is "fault" or "warn".
Races racesNamed(std::string_view name);

/// What memory holds before anything writes it.
enum class FreshMemory : uint8_t { kUndefined, kZero };
/// Throws unless the name is "undefined" or "zero".
FreshMemory freshMemoryNamed(std::string_view name);

struct LaunchOptions {
  MxuNumerics mxu_numerics = MxuNumerics::kAuto;
  Races races = Races::kFault;
  FreshMemory fresh_memory = FreshMemory::kUndefined;
  /// A launch that runs longer is taken never to end.
  int64_t max_cycles = 20'000'000'000;
  /// The capacity of the cache of block timings. It affects only the host's speed.
  size_t timing_cache_bundles = 1 << 22;
  /// A timing-only launch stops checking for races when the vector clocks take this much.
  int64_t most_bytes_of_clocks = int64_t{1} << 30;
  /// How many host threads compute values, or 0 to choose automatically. The results do not depend
  /// on it.
  int threads = 0;
  /// How many launches the caller runs at the same time. The automatic number of threads divides
  /// the host's cores among them.
  int side_by_side = 1;
  /// Whether to look for races and for unwritten memory. Only the benchmark of their cost clears
  /// it.
  bool checks = true;
  /// Called now and then; throws to stop the launch.
  std::function<void()> poll;
};

}  // namespace tpusim::sim
