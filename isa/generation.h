// One TPU generation, as read from its TOML file. docs/reference/devices.md describes the keys.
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

/// Things that the real compiler does only on some generations. A feature for a narrow type means
/// that the operation is done in that type, without widening it.
enum class Feature : uint8_t {
  kBf16Arithmetic,  ///< Add, subtract, multiply, minimum and maximum.
  kBf16Functions,   ///< Power, tanh, exp, log, square roots, rounding and reductions.
  kBf16Compare,
  kBf16Divide,
  kS16Add,
  kS16Arithmetic,  ///< The rest of 16-bit integer arithmetic.
  kPackedSelect,
  kNarrowCasts,  ///< Any cast of a narrow type other than bf16.
  kInt2,
  kExplicitCopies,
  kSublaneGather,
  kStochasticRounding,
  kCount
};
std::string_view nameOf(Feature feature);

/// How the MXU sums the products of one block, in the terms of docs/reference/numerics.md.
struct Summation {
  int aligned_bits =
      0;             ///< Kept below the largest product of a group. Zero if the chip's is unknown.
  int sum_bits = 0;  ///< Significant bits of the running sum.
  bool tail_rule = false;
  bool joins_halves = false;  ///< A group takes its products from both halves of a wide array.

  bool operator==(const Summation&) const = default;
};

/// The classes of kernel for which accuracy is measured separately, by their narrowest operand.
enum class OperandType : uint8_t { kWide, kInt8, kFp8, kInt4, kFp4, kCount };
/// Such as "fp8". Wide operands, of 16 or 32 bits, are "wide".
std::string_view nameOf(OperandType type);
OperandType operandTypeOf(Format format);

/// How far simulated times are from those measured on a real chip. docs/reference/accuracy.md has
/// the method.
struct Accuracy {
  int measurements = 0;  ///< Zero if there are none.
  double median_percent = 0;
  double p90_percent = 0;
};

/// Figures are for one TensorCore. Times are in its cycles, and rates in bytes per cycle.
struct Generation {
  std::string name;
  std::vector<std::string> aliases;
  std::string jax_device_kind;
  double clock_ghz = 0;
  int sublanes = 0;
  int xlus = 0;
  bool megacore = false;  ///< A launch can use two of these cores.
  /// How many JAX devices one physical chip has. Each device is modelled as a chip of its own, so
  /// this only affects how many devices fit in a topology.
  int devices_per_chip = 1;

  EnumArray<Kind, int> registers{};
  EnumArray<Slot, int> slots{};
  EnumArray<TimingClass, int> latency{};
  EnumArray<TimingClass, int> interval{};

  /// See `Timing::setup`.
  struct {
    int dma = 0;
    int grid_axis = 0;
  } setup;

  struct Mxu {
    int count = 0;
    int side = 0;
    int queue_depth = 0;  ///< Result vregs that may wait for their pop.
    /// How many sums of `sublanes` by `side` elements the MXU can hold. If it has none, the VPU
    /// adds the partial products along the contracted axis.
    int accumulators = 0;
    EnumArray<Format, Summation> summation{};
    std::set<FormatPair> native;
    EnumArray<Format, int> push{};      ///< Interval by the weights' format.
    EnumArray<Format, int> multiply{};  ///< Interval by the left operand's format.
    int transposing_push_factor = 0;
  } mxu;

  struct {
    std::set<Feature> features;
    bool integer_multiply = false;
    /// Whether a reciprocal or a square root takes a Newton step after the EUP.
    bool refines_estimates = true;
    /// Integer widths that one instruction packs and unpacks.
    std::set<int> packed_integers;
    /// The other conversions of narrow formats that take one instruction.
    std::set<FormatPair> conversions;
  } vpu;

  /// The matmuls that the real compiler emulates.
  struct {
    std::set<FormatPair> known;       ///< Known from the compiler's last public source.
    std::set<FormatPair> documented;  ///< Known only from XLA's page on error E2001.
    /// What an integer operand is cast to when the other operand is a float.
    Format integers_become = Format::kNone;
  } compat;

  struct {
    int64_t vmem_bytes = 0;
    int64_t scoped_vmem_bytes = 0;
    int vmem_banks = 0;
    int64_t smem_bytes = 0;
    int64_t hbm_bytes = 0;
    /// Element widths whose tiles may be a whole vreg tall, in operands and in scratch.
    std::set<int> tall_operand_tiles;
    std::set<int> tall_scratch_tiles;
  } memory;

  struct {
    int64_t latency = 0;  ///< The latency of a small copy that does not write to HBM.
    int64_t write_latency = 0;
    /// The latency grows by up to this much, in proportion to a copy's size, until the size reaches
    /// `ramp_bytes`.
    double read_ramp = 0;
    double write_ramp = 0;
    double ramp_bytes = 0;
    /// The longest that a write to HBM can delay the start of a read.
    int64_t read_pause = 0;
    double read_rate = 0;
    double write_rate = 0;
    double mixed_rate = 0;  ///< Reads and writes together, while both are under way.
    double local_rate = 0;  ///< Copies that do not touch HBM.
    double host_rate = 0;   ///< Copies to and from the host. Zero if the file does not give it.
    /// Each contiguous piece of a copy after the first costs this many cycles if it is tiny. The
    /// cost falls to nothing for pieces of `free_piece_bytes`.
    double cycles_per_piece = 0;
    double free_piece_bytes = 0;
    bool regular_semaphores = false;  ///< Whether a copy may add 1 to a regular semaphore.
  } dma;

  struct {
    Shape pod;  ///< The largest slice. Its rank is the torus's.
    /// An axis wraps around if it is this long, or if the slice is made of cubes of this side.
    int wrap_length = 0;
    int cube = 0;
    /// Whether copies are documented to reach only chips at offsets that are powers of two.
    bool power_of_two_offsets = false;
    double link_rate = 0;  ///< The rate of a link in one direction.
    int64_t hop_latency = 0;
    /// The latency of a copy and of a signal, in addition to that of their hops.
    int64_t copy_latency = 0;
    int64_t signal_latency = 0;
  } ici;

  struct {
    double rate = 0;  ///< The rate out of one chip, and also the rate into it.
    int64_t latency = 0;
  } dcn;

  /// The SparseCores of one device. A subcore is assumed to have the TensorCore's clock, registers,
  /// slots and latencies.
  struct {
    int count = 0;     ///< Zero if Pallas has none to use.
    int subcores = 0;  ///< How many vector subcores each SparseCore has.
    int lanes = 0;
    int64_t vmem_bytes = 0;  ///< The VMEM of one vector subcore.
    /// A vector subcore starts its copies one after another at this rate, in whole granules.
    double stream_rate = 0;
    int64_t granule_bytes = 0;
  } sparse_core;

  /// Keys of the figures that are marked assumed, or not marked at all.
  std::vector<std::string> assumed;
  EnumArray<OperandType, Accuracy> accuracy{};

  /// How many cores share a chip's HBM and links.
  int cores() const { return megacore ? 2 : 1; }
  /// Whether one instruction converts `from` to `to`, of which at least one is narrow.
  bool converts(Format from, Format to) const;
  /// Multiplies and adds per second, with a left operand of this format.
  double peakOps(Format lhs) const;
  double microseconds(int64_t cycles) const {
    return static_cast<double>(cycles) / clock_ghz / 1e3;
  }
};

constexpr const char* kDefaultDevice = "v5e";

/// The generation with this name or alias, in any case, or the one in this TOML file.
/// Throws if there is neither.
Generation loadGeneration(const std::string& name_or_path);
const std::vector<Generation>& builtInGenerations();

}  // namespace tpusim::isa
