// What the nodes of a timeline keep busy, and when.
#pragma once

#include <functional>
#include <optional>
#include <unordered_map>

#include "traces/timeline/timeline.h"

namespace tpusim::traces {

/// Such as "mxu".
std::string_view keyOf(Row row);
/// Such as "MXU multiply".
std::string_view labelOf(Row row);
/// How many units or slots a row has.
int lanesOf(const isa::Generation& chip, Row row);

struct Use {
  Row row;
  std::optional<int> unit;  ///< Empty for a slot, of which it takes any.
  int cycles;

  auto operator<=>(const Use&) const = default;
};
/// The slot and the pipe that an instruction occupies, as far as they have rows.
boost::container::small_vector<Use, 2> usesOf(const isa::Generation& chip,
                                              const isa::Instruction& instruction);

struct Work {
  Row row;
  Origin origin;
  int64_t start;  ///< From the start of the node.
  int64_t cycles;
  uint32_t phrase = 0;  ///< Of a stall, a wait or a copy.
};
using WorkVisitor = std::function<void(const Work&)>;

/// Within a row, the work comes in the order of its start.
void forEachWork(const Timeline& timeline, const IssuedBlock& issued, bool behind_copy,
                 const WorkVisitor& visit);
/// Summaries and sequences have no work of their own.
void forEachWork(const Timeline& timeline, const Node& node, const WorkVisitor& visit);

Summary summaryOf(const Timeline& timeline, const IssuedBlock& issued, bool behind_copy);
void add(Summary& total, const Summary& part, int64_t times = 1);

/// Adds nodes up without unfolding them.
class Totals {
 public:
  explicit Totals(const Timeline& timeline) : timeline_(timeline) {}

  void addTo(Summary& total, Item item);
  Summary of(const Sequence& items);

 private:
  const Timeline& timeline_;
  std::unordered_map<NodeId, Summary> known_;
};

}  // namespace tpusim::traces
