// What the race checker keeps of a copy.
#pragma once

#include <array>
#include <optional>

#include "sim/checks/footprints.h"
#include "sim/checks/vector_clock.h"
#include "sim/memory/box.h"

namespace tpusim::sim {

/// A box, with the number of the core that stores it. See `isa::Program::holderOf`.
struct HeldBox {
  Box box;
  int core;
};

/// Identifies a copy as one row of a gather or a scatter.
struct StreamPart {
  /// A number that all the rows of one gather or scatter share. Zero for any other copy.
  int64_t stream = 0;
  bool adds = false;
};

struct TrackedCopy {
  int core;
  const isa::Instruction* instruction;
  /// What its core knew when it started the copy.
  VectorClock clock;
  StreamPart part;
  /// Copies are numbered in the order in which their data moved.
  int64_t number;
  std::array<HeldBox, 2> ends;  ///< The source, then the target.
  /// Whether it has been found to write only what was there already.
  bool changes_nothing = false;
  std::optional<int> channel;
  /// The first wait that proved the source to have been read, and the first that proved the data to
  /// have landed.
  std::optional<Timestamp> sent;
  std::optional<Timestamp> landed;
  /// For each end, whether it is among the `users` and the `uses` of its history.
  std::array<bool, 2> is_counted{};
  std::array<bool, 2> is_recorded{};
  /// For each end in a watched buffer, the first and the last cell of its history that it touches.
  std::array<std::pair<int64_t, int64_t>, 2> cells;
  /// The address ranges of each end, computed when they are first needed.
  std::array<AddressRanges, 2> ranges;

  /// Whether any later access can still be compared with it.
  bool canRace() const { return is_recorded[0] || is_recorded[1]; }
};

}  // namespace tpusim::sim
