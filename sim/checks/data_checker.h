// The `checks` folder finds the faults that need state: data races (races.h) and uses of undefined
// data. This header decides, for one core, whether undefined data matters. There are two kinds of
// it, and each has its own tracker (undefined.h):
//
//                            reaches an output               decides a branch, an address or a size
//     unwritten memory       warning                         warning
//     a load out of bounds   fault, or a warning if the      fault
//                            kernel disables bounds checks
//
// Few launches ever load out of bounds, so that tracker is made at the first such load.
#pragma once

#include <map>
#include <memory>

#include "sim/checks/out_of_bounds_loads.h"
#include "sim/checks/undefined.h"

namespace tpusim::sim {

/// What the checkers of a launch's cores share.
struct DataContext {
  const isa::Program& program;
  const isa::Generation& chip;
  const LaunchOptions& options;
  bool has_results;
  std::function<void(Warning)> warn;
  /// For each site, a description of its latest access out of bounds. It is shared because the data
  /// may be used on another core.
  std::map<uint32_t, std::string> out_of_bounds_by_site;
};

class DataChecker {
 public:
  DataChecker(DataContext& context, CoreView core, OutOfBoundsLoads& out_of_bounds_loads);

  /// If so, an instruction that uses only registers need not be shown to the checker.
  bool areRegistersDefined() const {
    return (!unwritten_ || unwritten_->areRegistersDefined()) &&
           (!out_of_bounds_ || out_of_bounds_->areRegistersDefined());
  }
  /// Call these just before an instruction runs. `onScalar` returns false if the instruction is a
  /// check that must be skipped, because a promise about undefined data means nothing.
  bool onScalar(const isa::Instruction& instruction);
  void onVector(const isa::Instruction& instruction, const Inputs& values) {
    if (unwritten_) unwritten_->onVector(instruction, values);
    if (out_of_bounds_) out_of_bounds_->onVector(instruction, values);
  }
  /// Use in place of `onScalar` for a `check.load`. Returns true if this is the first load out of
  /// bounds. The caller must then pass to `catchUp` the instructions of the block that have already
  /// run.
  bool onCheckLoad(const isa::Instruction& check);
  /// Call before `onLanes` for a subcore's load that reaches outside its buffer. Returns the same
  /// as `onCheckLoad`.
  bool onLanesOutOfBounds(const isa::Instruction& load, const LaneAccess& access);
  /// Call before `onLanes` for an access to memory that another core stores. If either core follows
  /// loads out of bounds, both then do. Returns the same as `onCheckLoad`.
  bool followOutOfBoundsWith(DataChecker& holder);
  /// In place of `onVector`, for a subcore's load or store. `holder` is the checker of the core
  /// that stores the memory.
  void onLanes(const isa::Instruction& instruction, const LaneAccess& access, DataChecker& holder);
  void catchUp(const isa::Instruction& instruction) { out_of_bounds_->catchUp(instruction); }

  /// Checks an operand that decides control flow or an address. `what` names the decision, such as
  /// "a branch".
  void checkControl(const isa::Instruction& instruction, isa::Operand operand,
                    std::string_view what) {
    if (!areRegistersDefined()) checkControlOperand(instruction, operand, what);
  }

  /// `receiver` is the checker of the core that holds the target.
  void onCopy(const Box& source, DataChecker& receiver, const Box& target, bool adds);
  /// Marks a box as unwritten. It keeps its old contents, but the kernel must not rely on them.
  void forget(const Box& box) {
    if (unwritten_ && context_.has_results) unwritten_->undefine(box);
  }
  /// A copy fills `target`, in this core's memory, from a source that is out of bounds.
  void onCopyOutOfBounds(const isa::Instruction& copy, const Box& source, const Box& target);

  /// These two take a register, or a buffer and a range of its addresses. They let a whole block
  /// skip `onVector`: if all that it reads is defined, so is all that it writes.
  template <typename... Place>
  bool isDefined(Place... place) const {
    return (!unwritten_ || unwritten_->isDefined(place...)) &&
           (!out_of_bounds_ || out_of_bounds_->isDefined(place...));
  }
  template <typename... Place>
  void define(Place... place) {
    if (unwritten_) unwritten_->define(place...);
    if (out_of_bounds_) out_of_bounds_->define(place...);
  }

  /// As `UndefinedTracker::markUndefined`, for either kind.
  void markUndefined(isa::Operand reg, std::span<uint32_t> words) const {
    if (unwritten_) unwritten_->markUndefined(reg, words);
    if (out_of_bounds_) out_of_bounds_->markUndefined(reg, words);
  }
  /// A remedy for a fault at this instruction, if it has an operand that nothing wrote.
  std::string explain(const isa::Instruction& instruction) const;
  /// Call when the launch ends. Throws, or returns a warning for each result that is undefined.
  std::vector<Warning> checkOutputs(std::string_view core) const;

 private:
  UndefinedTracker& outOfBounds();
  void checkControlOperand(const isa::Instruction& instruction, isa::Operand operand,
                           std::string_view what);

  DataContext& context_;
  CoreView core_;
  OutOfBoundsLoads& out_of_bounds_loads_;
  std::unique_ptr<UndefinedTracker> unwritten_;
  std::unique_ptr<UndefinedTracker> out_of_bounds_;
};

}  // namespace tpusim::sim
