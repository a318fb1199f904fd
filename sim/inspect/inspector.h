// Looks inside a launch as it runs: it records the values of watched lines, and stops at the first
// NaN. It only reads, so the launch keeps its bits and its cycles. A debugger derives from it.
#pragma once

#include <map>

#include "sim/inspect/value_table.h"

namespace tpusim::sim {

struct Inspection {
  std::vector<isa::SourceLine> watched;
  /// If this is not empty, only the grid steps that match an entry are watched. An index that is
  /// negative or left out matches any.
  std::vector<Index> steps;
  bool stops_at_nans = false;
  /// Once a launch's hits take this much, it records no more.
  int64_t most_bytes = int64_t{256} << 20;
};

/// The value of a watched line, one time that it ran.
struct Hit {
  /// A position in `Inspection::watched`.
  size_t line;
  CoreId core;
  Index grid_step;
  isa::ArrayType type;
  bool is_mask;
  /// The value as a row-major host array. An element that is undefined, or that was never computed
  /// because nothing needed it, is zero and is marked in `masked`.
  std::vector<std::byte> bytes;
  std::vector<uint8_t> masked;
};

class Inspector {
 public:
  /// The program needs its `debug_info`, or there are no variables to inspect. With `keeps_all`,
  /// `valuesOf` holds every variable and not only the watched ones.
  Inspector(const isa::Program& program, const isa::Generation& chip, Inspection inspection,
            bool keeps_all = false);
  Inspector(const Inspector&) = delete;
  Inspector& operator=(const Inspector&) = delete;
  virtual ~Inspector() = default;

  // A core calls these in this order for each block. `before` also sees the instruction that ends
  // it.
  virtual void blockStarted(CoreView core, int64_t cycle, const BlockTiming& timing);
  virtual void before(CoreView /*core*/) {}
  void after(CoreView core, const DataChecker& checker);
  virtual void blockEnded(CoreView /*core*/) {}
  void leavingBlock(CoreView core);

  virtual void copyStarted(const Transfer& /*transfer*/) {}
  virtual void copyLanded(const Transfer& /*transfer*/) {}
  /// The launch is about to end with this error. Its cores are still as the error found them.
  virtual void faulted(CoreView /*core*/, const Error& /*error*/) {}

  /// The hits, sorted by chip, then by core, then by time.
  std::vector<Hit> takeHits();
  const std::vector<Warning>& warnings() const { return warnings_; }

 protected:
  /// The variables that hold a line's value. For each occurrence of the line in the program, that
  /// is the last vector that it computes or, if it computes none, the last scalar.
  std::vector<uint32_t> variablesOf(const isa::SourceLine& line) const;
  /// Null if no variable is wanted.
  ValueTable* valuesOf(CoreView core);

  const isa::Program& program() const { return program_; }
  const isa::Generation& chip() const { return chip_; }

 private:
  bool watchesStep(const Index& step) const;
  void record(size_t line, uint32_t variable, CoreView core);

  const isa::Program& program_;
  const isa::Generation& chip_;
  Inspection inspection_;
  /// Whether each variable is kept. Empty if none is.
  std::vector<bool> wanted_;
  /// By block: the variables that it completes, and the watched ones among them with their lines.
  std::vector<std::vector<uint32_t>> completed_;
  std::vector<std::vector<std::pair<uint32_t, size_t>>> watched_;
  /// By the number of the core.
  std::map<int, ValueTable> tables_;
  std::map<CoreId, std::vector<Hit>> hits_;
  int64_t bytes_ = 0;
  std::vector<Warning> warnings_;
};

}  // namespace tpusim::sim
