// Expands the nodes of a timeline into the work that they stand for: which unit is busy, from when,
// and why.
#pragma once

#include <functional>
#include <optional>
#include <unordered_map>

#include "traces/timeline/timeline.h"

namespace tpusim::traces {

/// The row's key in JSON, such as "mxu".
std::string_view keyOf(Row row);
/// The row's label for people, such as "MXU multiply".
std::string_view labelOf(Row row);
/// How many units or slots a row has.
int lanesOf(const isa::Generation& chip, Row row);

/// The occupation of one row by one instruction.
struct Use {
  Row row;
  /// Which MXU or XLU. Empty for an issue slot, since any slot will do.
  std::optional<int> unit;
  int cycles;

  auto operator<=>(const Use&) const = default;
};
/// The issue slot and the pipe that an instruction occupies. Those that have no row are left out.
boost::container::small_vector<Use, 2> usesOf(const isa::Generation& chip,
                                              const isa::Instruction& instruction);

/// An interval in which one row is busy.
struct Work {
  Row row;
  Origin origin;
  int64_t start;  ///< In cycles from the start of the node.
  int64_t cycles;
  /// The description of a stall, a wait or a copy, in `Timeline::phrases`.
  uint32_t phrase = 0;
};
using WorkVisitor = std::function<void(const Work&)>;

/// Calls `visit` for each interval of work. The intervals of one row come in the order of their
/// starts.
void forEachWork(const Timeline& timeline, const IssuedBlock& issued, bool behind_copy,
                 const WorkVisitor& visit);
/// The same for a node. It visits nothing for a summary or a sequence.
void forEachWork(const Timeline& timeline, const Node& node, const WorkVisitor& visit);

Summary summaryOf(const Timeline& timeline, const IssuedBlock& issued, bool behind_copy);
void add(Summary& total, const Summary& part, int64_t times = 1);

/// Computes the totals of folded nodes. It remembers each node's total, so repeats are never
/// unfolded.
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
