// Tracks one kind of undefined data, from where it arises to wherever it flows.
//
// The tracker keeps a *shadow* for every register, queue and buffer, which says which of its bits
// are undefined, and it sees each instruction just before that runs. The shadow of a fully defined
// value is empty and costs nothing, and that is nearly every value. Padding and the lanes that a
// select drops are undefined too, but they never reach an output. data_checker.h lists the kinds of
// undefined data, and decides what is a fault.
#pragma once

#include <bitset>
#include <deque>

#include "isa/timing.h"
#include "sim/checks/out_of_bounds_loads.h"
#include "sim/checks/shadow_memory.h"
#include "sim/semantics/compute.h"
#include "sim/semantics/lanes.h"

namespace tpusim::sim {

/// What is undefined in one of a launch's results.
struct UndefinedOutput {
  const isa::Buffer* buffer;
  int64_t count;
  Index first;
  uint32_t site;  ///< Where it was read, or `kUnread`.
};

class UndefinedTracker {
 public:
  /// At first everything is defined. If `has_results` is false, only the buffers that affect
  /// control flow or addresses are tracked. If `sources` is given, the data that its loads read
  /// from outside their buffers is undefined.
  UndefinedTracker(const isa::Program& program, const isa::Generation& chip, CoreView core,
                   bool has_results, const OutOfBoundsLoads* sources = nullptr);

  void onScalar(const isa::Instruction& instruction);
  void onVector(const isa::Instruction& instruction, const Inputs& values);
  /// `holder` is the tracker of the core that stores the memory.
  void onLanes(const isa::Instruction& instruction, const LaneAccess& access,
               UndefinedTracker& holder);
  /// A tracker may be created in the middle of a block. Call this with each instruction of the
  /// block that ran before then.
  void catchUp(const isa::Instruction& instruction);
  /// `receiver` is the tracker of the core that holds the target.
  void onCopy(const Box& source, UndefinedTracker& receiver, const Box& target, bool adds);
  /// Mark data as undefined. `site` is the place where it was read, or `kUnread` if nothing has
  /// read it yet.
  void undefine(const Box& box, uint32_t site = kUnread);
  void undefine(uint32_t buffer) {
    shadows_[buffer].undefine(0, core_.memory()[buffer].size(), kUnread);
  }

  /// If the operand is a scalar register with undefined bits, where those were read.
  std::optional<uint32_t> siteOf(isa::Operand operand) const {
    const ScalarShadow shadow = scalarOf(operand);
    return shadow.bits ? std::optional(shadow.site) : std::nullopt;
  }
  bool areRegistersDefined() const { return undefined_registers_ == 0; }
  bool isDefined(isa::Operand reg) const { return !scalarOf(reg).bits && !of(reg).bits; }
  bool isDefined(uint32_t buffer, AddressRange range) const {
    return shadows_[buffer].isDefined(range.first, range.second);
  }
  /// Mark a vector register, a mask or some lines as defined.
  void define(isa::Operand reg) { assign(reg, {}); }
  void define(uint32_t buffer, AddressRange range) {
    shadows_[buffer].define(range.first, range.second);
  }
  /// Sets the bits of `words` that are undefined in a register. It has one word for a scalar.
  void markUndefined(isa::Operand reg, std::span<uint32_t> words) const;
  std::vector<UndefinedOutput> undefinedOutputs() const;

 private:
  struct ScalarShadow {
    uint32_t bits = 0;
    uint32_t site = kUnread;
  };
  /// The undefined bits of a vreg, or null, and where they were read.
  struct Shadow {
    Vreg bits = nullptr;
    uint32_t site = kUnread;
  };
  /// The columns of an MXU's weights that hold anything undefined.
  struct Weights {
    std::bitset<2 * size_t{isa::TensorCore::kLanes}> columns;
    uint32_t site = kUnread;
    int pushed = 0;
    bool is_split = false;
  };
  struct MxuShadow {
    std::array<Weights, isa::kStagingRegisters> staged;
    Weights current;
    std::vector<Shadow> sums;
  };

  Shadow of(isa::Operand operand) const;
  Shadow filled(uint32_t word, uint32_t site);
  void assign(isa::Operand reg, Shadow shadow);
  void deliver(const isa::Instruction& instruction, Shadow shadow);
  ScalarShadow scalarOf(isa::Operand operand) const {
    return operand.kind == isa::Kind::kScalar ? scalar_shadows_[operand.value] : ScalarShadow();
  }
  ScalarShadow loadScalar(const isa::Instruction& load) const;
  ScalarShadow computedScalar(const isa::Instruction& instruction) const;
  void deliverScalar(const isa::Instruction& instruction, ScalarShadow shadow);
  Shadow computed(const isa::Instruction& instruction, const Inputs& values);
  Shadow load(const isa::Instruction& instruction);
  void store(const isa::Instruction& instruction, const uint32_t* mask);
  Shadow loadLanes(const isa::Instruction& instruction, const LaneAccess& access,
                   ShadowMemory& memory);
  void storeLanes(const isa::Instruction& instruction, const LaneAccess& access,
                  ShadowMemory& memory) const;
  void feedTranspose(const isa::Instruction& instruction);
  void push(const isa::Instruction& instruction);
  void multiply(const isa::Instruction& instruction);
  /// Whether any element of a strip is undefined. If `lanes` is given, it receives the lanes that
  /// are.
  static bool scanStrip(Shadow shadow, isa::Format format, int strip,
                        std::bitset<isa::TensorCore::kLanes>* lanes = nullptr);
  ShadowMemory& shadowOf(const Box& box) { return shadows_[box.storage - core_.memory().data()]; }

  const isa::Program& program_;
  const isa::Generation& chip_;
  CoreView core_;
  const OutOfBoundsLoads* sources_;
  VregPool pool_;
  Vreg zeros_;
  std::vector<ShadowMemory> shadows_;
  EnumArray<isa::Kind, std::vector<Shadow>> registers_;
  std::vector<ScalarShadow> scalar_shadows_;
  /// How many registers, of all files, have undefined bits.
  int undefined_registers_ = 0;
  std::deque<ScalarShadow> to_scalar_;
  EnumArray<isa::Queue, std::array<std::deque<Shadow>, isa::kMaxUnits>> queues_;
  std::array<std::vector<Shadow>, isa::kMaxUnits> transposing_;
  std::vector<MxuShadow> mxus_;
};

}  // namespace tpusim::sim
