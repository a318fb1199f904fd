// The part of building a graph that follows values through VMEM, line by line.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include <map>

#include "sim/dataflow/graph.h"

namespace tpusim::sim::dataflow {

class MemoryValues {
 public:
  /// `zeros` is a vreg of zeros.
  MemoryValues(Graph& graph, int sublanes, Value zeros)
      : graph_(graph), sublanes_(sublanes), zeros_(zeros) {}

  /// `base` is the position of the access's base register among the captured scalars. `load` also
  /// takes a masked store, and gives the lines that it is about to change.
  Value load(const isa::Instruction& access, std::optional<uint32_t> base);
  void store(const isa::Instruction& access, std::optional<uint32_t> base, Value value);
  /// Adds a node for each store that lasts beyond the block. Returns false if an area is too large
  /// to be in bounds.
  bool finish(const Liveness& liveness);

 private:
  struct StoredLine {
    Value value;
    /// How many lines the block had stored before this one.
    size_t order;
  };
  struct Area {
    uint32_t node;
    MemoryArea memory;
    boost::unordered_flat_map<int64_t, StoredLine> stored;
    /// The load of each whole vreg, by its first line.
    boost::unordered_flat_map<int64_t, uint32_t> loads;
    /// The nodes that read old contents, each with the lines that it reads.
    std::vector<std::pair<AddressRange, uint32_t>> readers;
  };
  /// Adjacent lines of one value that end up in memory.
  struct Run {
    size_t order;
    Area* area;
    AddressRange lines;
    Value value;
  };

  Area& areaOf(const isa::Instruction& access, std::optional<uint32_t> base);
  /// Like `isa::forEachLine`, but adds a base that is an immediate, and widens the area's extent.
  template <typename Visit>
  static void forEachLine(const isa::Instruction& access, Area& area, Visit visit);
  std::vector<Run> lastingStores(const Liveness& liveness);
  void addStore(const Run& run);

  Graph& graph_;
  int sublanes_;
  Value zeros_;
  std::map<std::pair<uint32_t, std::optional<uint32_t>>, Area> areas_;
  size_t lines_stored_ = 0;
};

}  // namespace tpusim::sim::dataflow
