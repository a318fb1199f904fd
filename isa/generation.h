// One TPU generation, as read from its TOML file. docs/devices.md describes the keys.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "isa/instruction.h"
#include "isa/shape.h"
#include "isa/timing.h"

namespace tpusim::isa {

using FormatPair = std::pair<Format, Format>;

/// Figures are for one TensorCore. Times are in its cycles, and rates in bytes per cycle.
struct Generation {
  std::string name;
  std::vector<std::string> aliases;
  std::string jax_device_kind;
  double clock_ghz = 0;
  int sublanes = 0;
  int xlus = 0;

  EnumArray<Kind, int> registers{};
  EnumArray<Slot, int> slots{};
  EnumArray<TimingClass, int> latency{};
  EnumArray<TimingClass, int> interval{};

  struct {
    int count = 0;
    int side = 0;
    int queue_depth = 0;  ///< Result vregs that may wait for their pop.
    std::set<FormatPair> native;
    EnumArray<Format, int> push{};      ///< Interval by the weights' format.
    EnumArray<Format, int> multiply{};  ///< Interval by the left operand's format.
    int transposing_push_factor = 0;
  } mxu;

  struct {
    bool bf16_arithmetic = false;
    /// Widening conversions between narrow formats that skip the 32-bit form.
    std::set<FormatPair> direct_widening;
  } vpu;

  struct {
    int64_t vmem_bytes = 0;
    int64_t scoped_vmem_bytes = 0;
    int64_t smem_bytes = 0;
    int64_t hbm_bytes = 0;
    /// Element widths whose tiles may be a whole vreg tall, in operands and in scratch.
    std::set<int> tall_operand_tiles;
    std::set<int> tall_scratch_tiles;
  } memory;

  struct {
    int64_t latency = 0;
    double read_rate = 0;
    double write_rate = 0;
    double mixed_rate = 0;  ///< Reads and writes together, while both are under way.
    double local_rate = 0;  ///< Copies that do not touch HBM.
    double cycles_per_piece = 0;
  } dma;

  /// Keys of the figures that are marked assumed, or not marked at all.
  std::vector<std::string> assumed;

  double microseconds(int64_t cycles) const { return static_cast<double>(cycles) / clock_ghz / 1e3; }
};

constexpr const char* kDefaultDevice = "v5e";

/// The generation with this name or alias, in any case, or the one in this TOML file.
Generation loadGeneration(const std::string& name_or_path);
const std::vector<Generation>& builtInGenerations();

}  // namespace tpusim::isa
