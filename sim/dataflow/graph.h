// The `dataflow` folder computes the values of a scheduled block faster than an interpreter can. A
// schedule for the chip interleaves many chains of work, and spills them through memory. The host
// does better with one chain at a time, in its first cache, and with a share of the chains on each
// of its cores. The steps are:
//
//     liveness.h         finds which registers and lines outlive a block
//     graph.h            turns the block's instructions into a graph of values
//     needed_lines.h     finds which sublanes of each value have an effect
//     partition.h        shares the graph out among threads, and orders each share depth first
//     compiled_block.h   gives each value its memory, and runs the shares
//     block_cache.h      keeps the result for later launches
//
// Every instruction that has an effect is still computed, by the function that the interpreter
// calls, so the bits are the same. sim/core/hot_blocks.h decides when this is used.
//
// In the graph, registers, queues and spills have gone. A load of what the block has stored is the
// stored value itself, so all the loads that remain read memory as it was when the block started,
// and each line is stored at most once:
//
//     v0 = vld [x]           a = load x
//     v1 = vmul v0, v0       b = mul a, a
//     vst [spill], v1        c = add b, a
//     v2 = vld [spill]       store c to x, after a
//     v1 = vadd v2, v0
//     vst [x], v1
#pragma once

#include <boost/container/small_vector.hpp>

#include <deque>
#include <optional>
#include <vector>

#include "sim/checks/footprints.h"
#include "sim/dataflow/liveness.h"
#include "sim/semantics/products.h"

namespace tpusim::sim::dataflow {

/// Some lines of 128 words: those of a node's result, from `line` on.
struct Value {
  uint32_t node = 0;
  int32_t line = 0;

  auto operator<=>(const Value&) const = default;
};

/// From line `first` up to line `end`.
struct LineRange {
  int32_t first = 0;
  int32_t end = 0;

  bool empty() const { return first >= end; }
};

struct Node {
  enum class Kind : uint8_t {
    kArea,       ///< Memory outside the block, whose address is known only when the block runs.
    kLoad,       ///< The whole vreg that starts at its input, which is in an area.
    kGather,     ///< A vreg with a line from each input.
    kStore,      ///< Copies `lines` lines from its input to `target`.
    kCompute,    ///< The instruction, on its inputs.
    kTranspose,  ///< The vregs of a transpose of its inputs.
    kWeights,    ///< The weights that its inputs make, when the instruction pushes them in pairs.
    kProduct,    ///< The vregs of a multiply. Its inputs are two vregs of rows, and the weights.
  };

  Kind kind;
  /// The size of the result.
  int lines = 0;
  /// The lines of the result outside this range have no effect.
  LineRange needed;
  /// Roughly how many of the simplest vector instructions would take the host as long.
  int cost = 1;
  /// For an area, its position among the addresses that the block is run with, and the line that is
  /// at that address.
  uint32_t area = 0;
  int32_t first_line = 0;
  const isa::Instruction* instruction = nullptr;
  boost::container::small_vector<Value, 3> inputs;
  Value target;
  /// For a store, the nodes that read the lines which it overwrites.
  boost::container::small_vector<uint32_t, 2> earlier_readers;
  /// For weights and products.
  WeightsShape weights;
  const isa::Summation* summation = nullptr;
};

/// The lines of a buffer that a block reaches from one value of a base register. They are counted
/// from that base. The graph assumes that no store to one area overlaps another.
struct MemoryArea {
  uint32_t number;
  uint32_t buffer;
  /// A position among the captured scalars. Empty for the accesses that have no base register.
  std::optional<uint32_t> base;
  /// From the first line that is touched to the last. The area's address is that of the first.
  AddressRange extent;
  bool is_stored_to = false;
  /// The lines whose old contents are used, and those that get new contents.
  AddressRanges read;
  AddressRanges written;
};

/// An instruction of the scalar side or, if that is null, a register whose value at this point the
/// vector side needs.
struct ScalarStep {
  const isa::Instruction* instruction;
  isa::Operand captured;
};

struct Graph {
  /// Each comes after its inputs. The stores are in the program's order.
  std::vector<Node> nodes;

  /// How many areas there are, of the three kinds below.
  uint32_t areas = 0;
  std::vector<MemoryArea> memory;
  /// Immediates, absent operands, and registers as they are when the block starts.
  std::vector<std::pair<isa::Operand, uint32_t>> operands;
  /// The registers that the block leaves for others.
  std::vector<std::pair<isa::Operand, uint32_t>> results;

  std::vector<ScalarStep> scalar_side;
  /// The registers of any kind that the block reads before it writes them.
  std::vector<isa::Operand> registers_read;
  /// One load for each pair of site and buffer.
  std::vector<const isa::Instruction*> loads_by_site;
  /// The instructions of nodes that are not in the block as such. Their scalar operands are
  /// positions among the captured scalars.
  std::deque<isa::Instruction> own_instructions;

  Value add(Node node);
  bool isMostlyProducts() const;
};

/// Returns nothing if the block's two sides depend on each other, or it uses a subcore's memory or
/// what another block left in a unit. The block must have run once without a fault.
std::optional<Graph> graphOf(const isa::Block& block, const Liveness& liveness,
                             const MxuArithmetic& mxu);

}  // namespace tpusim::sim::dataflow
