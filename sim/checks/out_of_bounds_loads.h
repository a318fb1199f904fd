// Keeps track of the loads that are out of bounds.
//
// A chip does not stop at one, and kernels count on that: they look one entry past a table and drop
// the value with a select. So before each load whose indices the compiler could not check, there is
// a `check.load` with the same site, which names the elements that the load is after:
//
//     check.load b2[s1:+16, 0:+128]      @7       b2 is f32[16,128], and s1 holds 8
//     v0 = vld [b2 + s1 + 0] ...         @7       rows 8 to 15, as usual
//     v1 = vld [b2 + s1 + 8] ...         @7       rows 16 to 23: undefined data from site 7
//
// This class remembers which sites are currently out of bounds, and which of their elements are in
// bounds all the same. undefined.h tracks the other elements, to see whether they affect anything.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include <array>
#include <unordered_map>

#include "sim/checks/footprints.h"
#include "sim/state/core_state.h"

namespace tpusim::sim {

class OutOfBoundsLoads {
 public:
  /// For each `check.load`, call `forget` if its box is in bounds, and `note` if it is not.
  void forget(uint32_t site) {
    if (!by_site_.empty()) by_site_.erase(site);
  }
  void note(uint32_t site, uint32_t buffer, const Box& wanted);

  /// Whether the load is part of an access that is out of bounds.
  bool includes(const isa::Instruction& load) const { return find(load) != nullptr; }
  /// For such a load, sets the bits of a line that belong to no element in bounds.
  void markOutside(const isa::Instruction& load, int64_t line, uint32_t* bits) const;
  /// For such a load, the lines that have any element in bounds. SMEM has none, as each of its
  /// loads is of one element.
  AddressRanges linesInside(const isa::Instruction& load) const;

 private:
  struct Access {
    uint32_t buffer;
    /// By line, the bits of the elements that are in bounds.
    std::unordered_map<int64_t, std::array<uint32_t, isa::TensorCore::kLanes>> inside;
  };

  const Access* find(const isa::Instruction& load) const {
    if (by_site_.empty() || !isa::isLoad(load.opcode)) return nullptr;
    const auto found = by_site_.find(load.site);
    // Spills and trips through scratch share the site, but not the buffer.
    const bool matches =
        found != by_site_.end() && found->second.buffer == load.operands[isa::kBuffer].value;
    return matches ? &found->second : nullptr;
  }

  boost::unordered_flat_map<uint32_t, Access> by_site_;
};

/// Whether the box of a `check.load` is inside its buffer.
bool passes(const isa::Instruction& check, const isa::Program& program, CoreView core);

/// Says which index of a box is out of bounds, such as "the index into axis 0 of in1 is 4, and must
/// be from 0 to 3". `is_window` leaves out the first axis, which counts the pipeline's copies.
std::string describeOutOfBounds(const Box& wanted, bool is_window);

}  // namespace tpusim::sim
