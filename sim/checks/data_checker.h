// Decides, for one core, whether undefined data matters. There are two kinds, each with a tracker:
//
//                            reaches an output               steers a branch, an address or a size
//     unwritten memory       warning                         warning
//     a load out of bounds   fault, or a warning if the      fault
//                            kernel disables bounds checks
//
// Few launches ever load out of bounds, so that tracker is made at the first such load.
#pragma once

#include <map>
#include <memory>

#include "sim/checks/stray_loads.h"
#include "sim/checks/undefined.h"

namespace tpusim::sim {

/// What the checkers of a launch's cores share.
struct DataContext {
  const isa::Program& program;
  const isa::Generation& chip;
  const LaunchOptions& options;
  bool has_results;
  std::function<void(Warning)> warn;
  /// By site, what its latest access out of bounds was. The data may have gone to another core.
  std::map<uint32_t, std::string> strays;
};

class DataChecker {
 public:
  DataChecker(DataContext& context, CoreView core, StrayLoads& stray_loads);

  /// Each sees an instruction just before it runs. `onScalar` returns false if it is a check that
  /// must be skipped: a promise about undefined data means nothing.
  bool onScalar(const isa::Instruction& instruction);
  void onVector(const isa::Instruction& instruction, const Inputs& values) {
    if (unwritten_) unwritten_->onVector(instruction, values);
    if (out_of_bounds_) out_of_bounds_->onVector(instruction, values);
  }
  /// In place of `onScalar`, for `check.load`. If it is the first to be out of bounds, it returns
  /// true, and `catchUp` must then see what the block has run so far.
  bool onCheckLoad(const isa::Instruction& check);
  /// For a subcore's load that reaches outside its buffer, before `onLanes`. It returns the same.
  bool onStrayLanes(const isa::Instruction& load, const LaneAccess& access);
  /// In place of `onVector`, for a subcore's load or store.
  void onLanes(const isa::Instruction& instruction, const LaneAccess& access);
  void catchUp(const isa::Instruction& instruction) { out_of_bounds_->catchUp(instruction); }

  /// The operand decides something, which `what` names: "a branch".
  void steers(const isa::Instruction& instruction, isa::Operand operand, std::string_view what) {
    if (unwritten_ || out_of_bounds_) checkSteering(instruction, operand, what);
  }

  /// `receiver` checks the core that holds the target.
  void onCopy(const Box& source, DataChecker& receiver, const Box& target, bool adds);
  /// The box holds whatever it held before, which the kernel must not count on.
  void forget(const Box& box) {
    if (unwritten_ && context_.has_results) unwritten_->undefine(box);
  }
  /// A copy fills `target`, in this core's memory, from a source that is out of bounds.
  void onStrayCopy(const isa::Instruction& copy, const Box& source, const Box& target);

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
  void checkSteering(const isa::Instruction& instruction, isa::Operand operand,
                     std::string_view what);

  DataContext& context_;
  CoreView core_;
  StrayLoads& stray_loads_;
  std::unique_ptr<UndefinedTracker> unwritten_;
  std::unique_ptr<UndefinedTracker> out_of_bounds_;
};

}  // namespace tpusim::sim
