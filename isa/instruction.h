// Instructions, and what the table in instructions.def says about each opcode.
#pragma once

#include <boost/container/small_vector.hpp>

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "isa/alu.h"
#include "isa/format.h"

namespace tpusim::isa {

/// Constants of one kind of core that are the same on every generation, and so are fixed when
/// tpusim is built. Code names the kind of core that it is written for.
struct TensorCore {
  /// Words in a line of VMEM, and in a sublane of a vreg.
  static constexpr int kLanes = 128;
};

struct VectorSubcore {
  /// The generation says how many words a vreg has, up to this.
  static constexpr int kMostLanes = 16;
};

enum class Opcode : uint8_t {
#define INSTRUCTION(name, ...) k##name,
#include "isa/instructions.def"
  kCount
};

/// The first three kinds are the register files.
enum class Kind : uint8_t { kMask, kVector, kScalar, kImmediate, kBuffer, kBlock, kNone, kCount };
constexpr Kind kRegisterFiles[] = {Kind::kMask, Kind::kVector, Kind::kScalar};

struct Operand {
  Kind kind = Kind::kNone;
  uint32_t value = 0;

  bool isRegister() const { return kind <= Kind::kScalar; }
  bool isImmediate() const { return kind == Kind::kImmediate; }
  explicit operator bool() const { return kind != Kind::kNone; }
  int32_t asSigned() const { return static_cast<int32_t>(value); }
  /// A number that identifies the operand.
  uint64_t key() const { return uint64_t{value} << 8 | static_cast<uint8_t>(kind); }
  bool operator==(const Operand&) const = default;
};

constexpr Operand imm(int64_t value) { return {Kind::kImmediate, static_cast<uint32_t>(value)}; }
constexpr Operand immFloat(float value) { return imm(wordOf(value)); }
/// The mask that selects everything.
constexpr Operand kAllOnes = imm(-1);

/// Why an instruction exists.
enum class Cause : uint8_t { kKernel, kCast, kCompat, kRelayout, kSpill, kPipeline, kCount };
std::string_view nameOf(Cause cause);
std::optional<Cause> causeNamed(std::string_view name);

/// Instructions of one class share a slot, a pipe and their figures in the generation file.
enum class TimingClass : uint8_t {
  kScalar,
  kScalarMultiply,
  kScalarDivide,
  kScalarCompare,
  kScalarLoad,
  kScalarStore,
  kVector,
  kVectorAdd,
  kVectorMultiply,
  kVectorSelect,
  kSublane,
  kRandom,
  kMask,
  kLoad,
  kStore,
  kEup,
  kPermute,
  kReduce,
  kToScalar,
  kPop,
  kTranspose,
  kTransposePop,
  kMatPush,
  kMatLatch,
  kMatMul,
  kMatPop,
  kBranch,
  kDma,
  kSync,
  kFree,
  kCount
};

/// The formats that may follow a mnemonic.
enum class Formats : uint8_t {
  kNone,
  kFloat,       ///< f32.
  kInteger,     ///< s32 or u32.
  kWord,        ///< f32, s32 or u32.
  kArithmetic,  ///< A word format, or bf16.
  kAny,
  kConvert,  ///< Two: a word format, then any.
  kPack,     ///< Two, the second half as wide as the first.
  kUnpack,   ///< Two, the second wider than the first.
};

struct OpcodeInfo {
  std::string_view mnemonic;
  Kind result;
  std::string_view operands;
  Formats formats;
  TimingClass timing;
  Alu alu;
};

inline constexpr OpcodeInfo kOpcodes[] = {
#define INSTRUCTION(name, mnemonic, result, operands, formats, timing, alu) \
  {mnemonic, Kind::k##result, operands, Formats::k##formats, TimingClass::k##timing, Alu::k##alu},
#include "isa/instructions.def"
};
constexpr const OpcodeInfo& infoOf(Opcode opcode) { return kOpcodes[static_cast<size_t>(opcode)]; }

/// How many of an opcode's first operands are vregs or masks, or immediates in their place.
inline size_t vectorOperandsOf(Opcode opcode) {
  static constexpr auto kCounts = [] {
    std::array<uint8_t, std::size(kOpcodes)> counts{};
    for (size_t i = 0; i < counts.size(); ++i) {
      for (std::string_view rest = kOpcodes[i].operands;
           rest.starts_with('%') &&
           std::string_view("voma").find(rest[1]) != std::string_view::npos;) {
        ++counts[i];
        rest.remove_prefix(std::min(rest.size(), std::string_view("%v, ").size()));
      }
    }
    return counts;
  }();
  return kCounts[static_cast<size_t>(opcode)];
}

using Operands = boost::container::small_vector<Operand, 6>;

constexpr uint32_t kNoRegister = UINT32_MAX;

struct Instruction {
  Opcode opcode = Opcode::kSMov;
  Format format = Format::kNone;
  Format to = Format::kNone;  ///< The result's format, for conversions.
  uint8_t unit = 0;           ///< Which MXU or XLU.
  Cause cause = Cause::kKernel;
  bool joins_bundle = false;  ///< Issues with the instruction before it.
  uint32_t site = 0;          ///< Index into `Program::sites`.
  /// The number that the result's register had before scheduling; see debug_info.h.
  uint32_t virtual_result = kNoRegister;
  Operand result;
  Operands operands;

  const OpcodeInfo& info() const { return infoOf(opcode); }
};

/// Operand positions of the loads and stores. SMEM has no stride or sublanes.
enum AccessOperand : uint8_t { kBuffer, kBase, kOffset, kStride, kSublanes, kStored, kStoreMask };

constexpr bool isLoad(Opcode opcode) {
  return opcode == Opcode::kVLoad || opcode == Opcode::kSLoad;
}
constexpr bool isStore(Opcode opcode) {
  return opcode == Opcode::kVStore || opcode == Opcode::kVStoreMasked || opcode == Opcode::kSStore;
}
/// A vector subcore's loads and stores name a box and not a line, so `isLoad` and `isStore` are
/// false for them. Their first operand is also the buffer.
constexpr bool isLaneStore(Opcode opcode) {
  return opcode == Opcode::kVStoreLanes || opcode == Opcode::kVAddToLanes;
}
constexpr bool isLaneAccess(Opcode opcode) {
  return opcode == Opcode::kVLoadLanes || isLaneStore(opcode);
}
constexpr bool writesMemory(Opcode opcode) { return isStore(opcode) || isLaneStore(opcode); }
/// The scans and the sort.
constexpr bool isScan(Opcode opcode) {
  return opcode >= Opcode::kVScanAdd && opcode <= Opcode::kVSort;
}
constexpr bool isStream(Opcode opcode) {
  return opcode == Opcode::kStream || opcode == Opcode::kStreamAdd;
}
constexpr bool isDma(Opcode opcode) { return infoOf(opcode).timing == TimingClass::kDma; }
constexpr bool endsBlock(Opcode opcode) {
  const TimingClass timing = infoOf(opcode).timing;
  return timing == TimingClass::kBranch || timing == TimingClass::kDma ||
         timing == TimingClass::kSync;
}
/// Whether it runs on the scalar side of the core, and so also in a timing-only run.
bool isScalarSide(Opcode opcode);
constexpr bool usesMxu(Opcode opcode) {
  const TimingClass timing = infoOf(opcode).timing;
  return timing >= TimingClass::kMatPush && timing <= TimingClass::kMatPop;
}
constexpr bool isTransposingPush(Opcode opcode) {
  return opcode == Opcode::kMatPushXpose || opcode == Opcode::kMatPushSplitXpose;
}
constexpr bool isSplitPush(Opcode opcode) {
  return opcode == Opcode::kMatPushSplit || opcode == Opcode::kMatPushSplitXpose;
}
/// Whether it takes its result out of a queue or an accumulator.
bool isPop(Opcode opcode);
/// Whether its result depends on its operands alone, and it does nothing else.
bool isPure(Opcode opcode);

/// Calls `visit` with the offset of each line (in SMEM: the element) that a load or store touches,
/// and the sublane that it belongs to.
template <typename Visit>
void forEachLine(const Instruction& access, Visit&& visit) {
  const int64_t offset = access.operands[kOffset].asSigned();
  if (isScalarSide(access.opcode)) return visit(offset, 0);
  for (uint32_t left = access.operands[kSublanes].value; left != 0; left &= left - 1) {
    const int sublane = std::countr_zero(left);
    visit(offset + int64_t{sublane} * access.operands[kStride].asSigned(), sublane);
  }
}

}  // namespace tpusim::isa
