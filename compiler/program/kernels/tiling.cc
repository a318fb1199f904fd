#include "compiler/program/kernels/tiling.h"

#include <set>

#include "compiler/common/types.h"

namespace tpusim::program {
namespace {

/// A tile has about this many instructions at most. Longer ones take longer to compile, and hide
/// little more of the latencies at their two ends.
constexpr int64_t kDotInstructions = 12'000;
constexpr int64_t kVpuInstructions = 2'500;
constexpr int64_t kLongestTile = 1 << 16;
constexpr int64_t kLongestDotTile = 2048;
/// Sums of this many products of bytes are exact in f32, where an MXU without integers keeps them.
constexpr int64_t kLongestIntegerDepth = 1024;
/// Reversing a tile takes a select for each pair of its vregs.
constexpr int64_t kLongestReversedTile = 32;
constexpr int64_t kMostOuterTiles = 512;
/// Work after a dot of up to this many instructions for each vreg, which is about a cast and a
/// store, is not worth overlapping.
constexpr int64_t kMostExposedInstructions = 4;

/// A dot that takes longer than this has several tilings timed.
constexpr double kWorthSearchingCycles = 100'000;
constexpr size_t kMostCandidates = 3;

class TilingSearch {
 public:
  TilingSearch(const Iteration& iteration, ArrayRef<Port> ports, const isa::Generation& chip)
      : it_(iteration), ports_(ports), chip_(chip), vreg_(kLanes * chip.sublanes) {
    for (const int variable :
         {it_.planes[Stage::kOuter][0], it_.planes[Stage::kOuter][1], it_.depth}) {
      if (variable != kNoVariable) in_vregs_.push_back(variable);
    }
    SmallVector<int> order;
    for (int number = 0; number < std::ssize(it_.variables); ++number) {
      if (it_.sizeOf(number) > 1 && it_.variables[number].kind != Variable::kLookup)
        order.push_back(number);
    }
    llvm::stable_sort(order,
                      [&](int a, int b) { return it_.variables[a].kind < it_.variables[b].kind; });
    orders_.push_back(order);
    const auto [rows, columns] = it_.planes[Stage::kOuter];
    if (rows != kNoVariable && columns != kNoVariable &&
        it_.variables[rows].kind == it_.variables[columns].kind) {
      std::iter_swap(llvm::find(order, rows), llvm::find(order, columns));
      orders_.push_back(order);
    }
    if (it_.dot) {
      Operation* dot = it_.terms[*it_.dot].value.getDefiningOp();
      const Type streamed = elementOf(dot->getOperand(it_.streamed == Stage::kLhs ? 0 : 1));
      const isa::Format format = compiler::formatOf(streamed, dot);
      multiplies_per_cycle_ =
          chip.peakOps(chip.mxu.multiply[format] > 0 ? format : isa::Format::kBf16) / 2e9 /
          chip.clock_ghz;
      has_integers_ = streamed.isInteger();
    }
  }

  SmallVector<Tiling, 0> run() {
    Tiling tiling{Sizes(it_.variables.size(), 1), longestTiles()};
    longest_ = tiling.tiles;
    choose(tiling, 0);
    llvm::stable_sort(found_, [](const auto& a, const auto& b) { return a.first < b.first; });
    const size_t wanted =
        it_.dot && found_.front().first > kWorthSearchingCycles ? kMostCandidates : 1;
    SmallVector<Tiling, 0> best;
    for (const auto& [cycles, candidate] : found_) {
      const auto isAlike = [&](const Tiling& other) {
        return llvm::all_of(in_vregs_, [&](int variable) {
          return other.blocks[variable] == candidate.blocks[variable];
        });
      };
      if (best.size() < wanted && cycles <= 1.15 * found_.front().first &&
          llvm::none_of(best, isAlike))
        best.push_back(candidate);
    }
    return best;
  }

 private:
  /// A tile that is not the whole variable is a multiple of this.
  int64_t unitOf(int variable) const {
    int64_t unit = variable == it_.planes[Stage::kOuter][0] ? chip_.sublanes : kLanes;
    for (const Port& port : ports_) {
      const Plane plane = port.bufferPlane();
      if (plane[1] == variable) unit = std::max(unit, kLanes);
      if (plane[0] == variable)
        unit = std::max<int64_t>(unit, chip_.sublanes * 32 / storedBitsOf(elementOf(port.array)));
    }
    return std::lcm(unit, it_.variables[variable].run);
  }

  int64_t vregsOf(int64_t rows, int64_t columns) const {
    return rows == 1 ? ceilDiv(columns, vreg_)
                     : ceilDiv(rows, chip_.sublanes) * ceilDiv(columns, kLanes);
  }

  /// The estimated instructions of each stage, for one tile.
  EnumArray<Stage, int64_t> instructionsOf(const Tiling& tiling) const {
    EnumArray<Stage, int64_t> counts{};
    for (const Term& term : it_.terms) {
      const auto [rows, columns] = it_.planes[term.stage];
      const auto extent = [&](int variable) {
        return term.at.find(variable) ? tiling.tileOf(variable) : 1;
      };
      Operation* op = term.value.getDefiningOp();
      const int cost = term.is_leaf ? 2 : isa<hlo::IotaOp>(op) ? 1 : costOf(op);
      counts[term.stage] += cost * vregsOf(extent(rows), extent(columns));
    }
    const auto [rows, columns] = it_.planes[Stage::kOuter];
    const int64_t vregs = vregsOf(tiling.tileOf(rows), tiling.tileOf(columns));
    for (const Output& output : it_.outputs) {
      if (output.at.find(rows) && output.at.find(columns))
        counts[it_.terms[output.term].stage] += 2 * vregs;
    }
    if (it_.reduction) {
      auto reduction = it_.terms[*it_.reduction].value.getDefiningOp<hlo::ReduceOp>();
      counts[Stage::kInner] += vregs * std::ssize(reduction.getBody().front().getOperations());
    }
    if (it_.dot)
      counts[Stage::kLhs] += 2 * vregs * ceilDiv(tiling.tileOf(it_.depth), chip_.mxu.side);
    return counts;
  }

  /// A dot and what follows it each have their own share of the budget.
  int64_t totalInstructions(const Tiling& tiling) const {
    const auto counts = instructionsOf(tiling);
    return std::max(counts[Stage::kLhs] + counts[Stage::kRhs],
                    (counts[Stage::kInner] + counts[Stage::kOuter]) * (it_.dot ? 2 : 1));
  }
  int64_t budget() const { return it_.dot ? kDotInstructions : kVpuInstructions; }

  Sizes longestTiles() const {
    Tiling tiling{.tiles = Sizes(it_.variables.size(), 1)};
    for (const int variable : in_vregs_) {
      int64_t longest = !it_.dot                                 ? kLongestTile
                        : variable == it_.depth && has_integers_ ? kLongestIntegerDepth
                                                                 : kLongestDotTile;
      if (llvm::any_of(ports_, [&](const Port& port) { return port.at.stepOf(variable) < 0; }))
        longest = kLongestReversedTile;
      tiling.tiles[variable] = std::min(it_.sizeOf(variable), std::max(longest, unitOf(variable)));
    }
    while (totalInstructions(tiling) > budget()) {
      // Rows shrink first, because a wide tile needs fewer reductions across its lanes.
      const auto counts = instructionsOf(tiling);
      const bool dot_fits = counts[Stage::kLhs] + counts[Stage::kRhs] <= budget();
      const auto length = [&](int variable) -> int64_t {
        if (variable == it_.depth && dot_fits) return 0;
        const int64_t weight = !it_.dot && variable == it_.planes[Stage::kOuter][0] ? 4 : 1;
        return tiling.tiles[variable] > unitOf(variable) ? weight * tiling.tiles[variable] : 0;
      };
      const auto* longest =
          llvm::max_element(in_vregs_, [&](int a, int b) { return length(a) < length(b); });
      if (longest == in_vregs_.end() || length(*longest) == 0) break;
      int64_t& tile = tiling.tiles[*longest];
      tile = roundUp(static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(tile - 1))),
                     unitOf(*longest));
      if (tile > it_.sizeOf(*longest) / 2 && it_.variables[*longest].run > 1)
        tile = std::max(tile - unitOf(*longest), unitOf(*longest));
    }
    return tiling.tiles;
  }

  /// The largest multiple of `unit` up to `most` that divides `size`, or zero.
  static int64_t divisorOf(int64_t size, int64_t most, int64_t unit) {
    int64_t divisor = most / unit * unit;
    while (divisor > 0 && size % divisor != 0) divisor -= unit;
    return divisor;
  }

  /// The choices for a variable, as pairs of a block size and a tile size.
  std::set<std::pair<int64_t, int64_t>> choicesFor(int variable) const {
    const Variable& own = it_.variables[variable];
    const int64_t unit = unitOf(variable);
    const int64_t longest = longest_[variable];
    std::set<std::pair<int64_t, int64_t>> choices;
    const auto offer = [&](int64_t block) {
      if (block <= 0 || block > own.size || (own.is_whole && block != own.size)) return;
      const int64_t tile = block <= longest || (own.is_whole && block % unit != 0)
                               ? block
                               : divisorOf(block, longest, unit);
      if (tile > 0 && (own.run == 1 || tile == block)) choices.emplace(block, tile);
    };
    offer(own.size);
    for (int64_t most = std::max(longest / 4, unit); most < std::min(own.size, 64 * longest);
         most *= 2) {
      offer(divisorOf(own.size, most, unit) > most / 2 ? divisorOf(own.size, most, unit) : 0);
      offer(divisorOf(own.size, most * 3 / 2, unit) > most ? divisorOf(own.size, most * 3 / 2, unit)
                                                           : 0);
      // The most even block size, for when none divides the variable.
      const int64_t even = ceilDiv(own.size, ceilDiv(own.size, most));
      const int64_t tiles = ceilDiv(even, longest);
      offer(tiles * std::min(roundUp(ceilDiv(even, tiles), unit),
                             std::max(longest / unit, int64_t{1}) * unit));
    }
    if (choices.empty()) choices.emplace(own.size, own.size);
    return choices;
  }

  /// Whether the variable can be a leading axis of the buffers. It must be one in every array.
  bool canLead(int variable) const {
    const Variable& own = it_.variables[variable];
    return !own.is_stepped && own.run == 1 && !llvm::is_contained(in_vregs_, variable) &&
           llvm::all_of(ports_, [&](const Port& port) {
             const int64_t step = port.at.stepOf(variable);
             return step == 0 || llvm::all_of(port.plane, [&](int inner) {
                      return step > std::abs(port.at.stepOf(inner));
                    });
           });
  }

  void choose(Tiling& tiling, size_t next) {
    if (next < in_vregs_.size()) {
      const int variable = in_vregs_[next];
      for (const auto& [block, tile] : choicesFor(variable)) {
        tiling.blocks[variable] = block;
        tiling.tiles[variable] = tile;
        choose(tiling, next + 1);
      }
      return;
    }
    Tiling grown = tiling;
    const auto instructions = instructionsOf(tiling);
    grown.unroll =
        std::max<int64_t>(budget() / 2 / std::max<int64_t>(totalInstructions(tiling), 64), 1);
    Sizes before;
    for (int64_t outer = 1; outer <= kMostOuterTiles; outer *= 2) {
      int64_t left = outer;
      for (const int variable : llvm::reverse(orders_.front())) {
        if (!canLead(variable)) continue;
        const int64_t size = it_.sizeOf(variable);
        grown.blocks[variable] = ceilDiv(size, ceilDiv(size, left));
        left = std::max<int64_t>(left / grown.blocks[variable], 1);
      }
      if (std::exchange(before, grown.blocks) == grown.blocks && outer > 1) continue;
      grown.overlaps_epilogue = isWorthOverlapping(grown, instructions);
      const int64_t excess = vmemOf(grown) - chip_.memory.scoped_vmem_bytes * 7 / 8;
      if (excess > 0 && !found_.empty()) break;
      for (const SmallVector<int>& order : orders_) {
        grown.order = order;
        found_.emplace_back(
            cyclesOf(grown, instructions) + 1e6 * static_cast<double>(std::max<int64_t>(excess, 0)),
            grown);
      }
    }
  }

  int64_t stepsOf(const Tiling& tiling, int variable) const {
    return ceilDiv(it_.sizeOf(variable), tiling.blocks[variable]);
  }

  /// The product of a function over the variables of this kind and the shallower kinds.
  double productOver(Variable::Kind deepest, llvm::function_ref<int64_t(int)> factor) const {
    double product = 1;
    for (const int variable : orders_.front()) {
      if (it_.variables[variable].kind <= deepest) product *= static_cast<double>(factor(variable));
    }
    return product;
  }

  bool spans(const Tiling& tiling, Variable::Kind kind) const {
    return llvm::any_of(orders_.front(), [&](int variable) {
      return it_.variables[variable].kind == kind && tiling.tiles[variable] < it_.sizeOf(variable);
    });
  }

  int64_t vmemOf(const Tiling& tiling) const {
    int64_t bytes = 0;
    for (const Port& port : ports_) {
      const int64_t bits = storedBitsOf(elementOf(port.array));
      Sizes shape = llvm::map_to_vector(port.bufferAxes(tiling), [&](int variable) {
        return variable == kNoVariable ? 1 : port.extentOf(variable, tiling.blocks[variable]);
      });
      shape.back() = roundUp(shape.back(), kLanes);
      shape.end()[-2] = roundUp(shape.end()[-2], shape.end()[-2] == 1 ? 32 / bits : chip_.sublanes);
      bytes += 2 * countOf(shape) * bits / 8;
    }
    const auto padded = [&](int variable) {
      return variable == it_.planes[Stage::kOuter][1] ? roundUp(tiling.blocks[variable], kLanes)
                                                      : tiling.blocks[variable];
    };
    if (spans(tiling, Variable::kContracted))
      bytes += 4 * std::llround(productOver(Variable::kReduced, padded));
    if (spans(tiling, Variable::kReduced)) {
      const int columns = it_.planes[Stage::kOuter][1];
      const bool is_column =
          columns == kNoVariable || it_.variables[columns].kind == Variable::kReduced;
      bytes +=
          4 * std::llround(productOver(Variable::kParallel, padded)) * (is_column ? kLanes : 1);
    }
    return bytes;
  }

  /// The estimated MXU cycles of one tile.
  double mxuCycles(const Tiling& tiling) const {
    const auto [rows, columns] = it_.planes[Stage::kOuter];
    const int64_t side = chip_.mxu.side;
    return static_cast<double>(std::max(tiling.tileOf(rows), side / 2) *
                               roundUp(tiling.tileOf(columns), side) *
                               roundUp(tiling.tileOf(it_.depth), side)) /
           multiplies_per_cycle_;
  }

  /// The estimated XLU cycles of one tile. A reduction along lanes takes the same however wide the
  /// tile is, so narrow tiles take many.
  double xluCycles(const Tiling& tiling) const {
    const auto [rows, columns] = it_.planes[Stage::kInner];
    if (columns == kNoVariable || it_.variables[columns].kind != Variable::kReduced) return 0;
    const isa::Instruction reduction{.opcode = isa::Opcode::kVAddLanes};
    return static_cast<double>(ceilDiv(tiling.tileOf(rows), chip_.sublanes) *
                               isa::timingOf(chip_, reduction, std::nullopt).interval) /
           isa::unitCount(chip_, reduction.opcode);
  }

  double resultTilesPerStep(const Tiling& tiling) const {
    return productOver(Variable::kReduced, [&](int variable) {
      return tiling.blocks[variable] / tiling.tiles[variable];
    });
  }

  /// Whether to software-pipeline the work after the dot. That doubles the code, and each step
  /// finishes one extra tile.
  bool isWorthOverlapping(const Tiling& tiling,
                          const EnumArray<Stage, int64_t>& instructions) const {
    if (!it_.dot) return false;
    const auto [rows, columns] = it_.planes[Stage::kOuter];
    const int64_t after = instructions[Stage::kOuter] + instructions[Stage::kInner];
    return after >
               kMostExposedInstructions * vregsOf(tiling.tileOf(rows), tiling.tileOf(columns)) &&
           resultTilesPerStep(tiling) > 1 && tiling.tileOf(it_.depth) >= 4 * chip_.mxu.side;
  }

  /// The estimated cycles of the core's own work, over all steps.
  double computeCycles(const Tiling& tiling, const EnumArray<Stage, int64_t>& instructions) const {
    const auto tilesOver = [&](Variable::Kind deepest) {
      return productOver(deepest, [&](int variable) {
        return stepsOf(tiling, variable) * tiling.blocks[variable] / tiling.tiles[variable];
      });
    };
    const double per_step = productOver(Variable::kContracted, [&](int variable) {
      return tiling.blocks[variable] / tiling.tiles[variable];
    });
    const double latency =
        chip_.latency[it_.dot ? isa::TimingClass::kMatMul : isa::TimingClass::kReduce] /
        std::min(static_cast<double>(tiling.unroll), per_step);
    const auto onVpu = [&](Stage stage) {
      return static_cast<double>(instructions[stage]) / chip_.slots[isa::Slot::kVector];
    };
    const double after =
        std::max(onVpu(Stage::kInner), xluCycles(tiling)) * tilesOver(Variable::kReduced) +
        onVpu(Stage::kOuter) * tilesOver(Variable::kParallel);
    if (!it_.dot) return after + latency * tilesOver(Variable::kReduced);
    const double mxu = mxuCycles(tiling);
    const double operands = onVpu(Stage::kLhs) + onVpu(Stage::kRhs);
    const double tiles = tilesOver(Variable::kContracted);
    const double multiplying = (std::max(mxu, operands) + latency) * tiles;
    if (tiling.overlaps_epilogue) {
      const double room = std::max(mxu - operands, 0.0) * tilesOver(Variable::kReduced);
      return multiplying + std::max(after - room, 0.0) + after / resultTilesPerStep(tiling);
    }
    // Within one tile, only the first of its columns are finished while the MXU works on the
    // others.
    return multiplying + (spans(tiling, Variable::kContracted)
                              ? after
                              : after - std::min(after, mxu * tiles) / 2);
  }

  double cyclesOf(const Tiling& tiling, const EnumArray<Stage, int64_t>& instructions) const {
    const double steps =
        productOver(Variable::kContracted, [&](int variable) { return stepsOf(tiling, variable); });
    double copying = 0;
    double one_round = 0;
    for (const Port& port : ports_) {
      if (port.is_in_vmem) continue;
      double copies = 1;
      double so_far = 1;
      double bytes = storedBitsOf(elementOf(port.array)) / 8.0;
      for (const int variable : tiling.order) {
        so_far *= static_cast<double>(stepsOf(tiling, variable));
        if ((port.at.find(variable) || it_.variables[variable].is_stepped) &&
            stepsOf(tiling, variable) > 1)
          copies = so_far;
        bytes *= static_cast<double>(port.extentOf(variable, tiling.blocks[variable]));
      }
      // A block that is narrower than its array comes in pieces, each a row of tiles.
      const int columns = port.bufferPlane()[1];
      const double piece = columns == kNoVariable
                               ? bytes
                               : static_cast<double>(tiling.blocks[columns]) * chip_.sublanes *
                                     storedBitsOf(elementOf(port.array)) / 8;
      const bool is_cut = columns != kNoVariable && stepsOf(tiling, columns) > 1 &&
                          piece < chip_.dma.free_piece_bytes;
      const double cycles = bytes / (port.is_output ? chip_.dma.write_rate : chip_.dma.read_rate) +
                            (is_cut ? bytes / piece * chip_.dma.cycles_per_piece : 0);
      copying += copies * cycles;
      one_round += cycles;
    }
    int64_t shared = 1;
    for (const int variable : tiling.order) {
      const Variable& own = it_.variables[variable];
      if (own.kind == Variable::kParallel && !own.is_ordered && shared % 2 != 0)
        shared =
            std::max(stepsOf(tiling, variable) % 2 == 0 ? 0 : shared, stepsOf(tiling, variable));
    }
    const double share =
        static_cast<double>(ceilDiv(shared, chip_.cores())) / static_cast<double>(shared);
    const double setup =
        steps * static_cast<double>(chip_.setup.grid_axis + chip_.setup.dma * std::ssize(ports_));
    const double computing = (computeCycles(tiling, instructions) + setup) * share;
    // Two copies of a window are under way at a time, so each hides half the other's latency.
    const double waiting =
        copying > 0 ? (copying + steps * share * static_cast<double>(chip_.dma.latency)) / 2 : 0;
    const double longest = std::max({computing, copying, waiting});
    // Compute and copies never overlap perfectly, and at the start and the end they do not overlap
    // at all.
    return longest + 0.1 * std::min(computing, copying) +
           (computing > copying ? one_round : computing / steps + one_round / 4);
  }

  const Iteration& it_;
  ArrayRef<Port> ports_;
  const isa::Generation& chip_;
  int64_t vreg_;
  SmallVector<int> in_vregs_;
  SmallVector<SmallVector<int>, 2> orders_;
  double multiplies_per_cycle_ = 0;
  bool has_integers_ = false;
  Sizes longest_;
  SmallVector<std::pair<double, Tiling>, 0> found_;
};

}  // namespace

Plane Port::bufferPlane() const {
  const int64_t first = std::abs(at.stepOf(plane[0]));
  const int64_t second = std::abs(at.stepOf(plane[1]));
  if (first != 0 && first < second) return {plane[1], plane[0]};
  return {first != 0 ? plane[0] : kNoVariable, second != 0 ? plane[1] : kNoVariable};
}

SmallVector<int> Port::bufferAxes(const Tiling& tiling) const {
  SmallVector<int> axes;
  for (const Stride& stride : at.strides) {
    if (tiling.blocks[stride.variable] > 1 && !llvm::is_contained(plane, stride.variable))
      axes.push_back(stride.variable);
  }
  llvm::sort(axes, [&](int a, int b) { return at.stepOf(a) > at.stepOf(b); });
  llvm::append_range(axes, bufferPlane());
  return axes;
}

int64_t Port::extentOf(int variable, int64_t count) const {
  const Stride* stride = at.find(variable);
  return stride ? ceilDiv(count, stride->run) : 1;
}

SmallVector<Tiling, 0> candidateTilings(const Iteration& iteration, ArrayRef<Port> ports,
                                        const isa::Generation& chip) {
  return TilingSearch(iteration, ports, chip).run();
}

}  // namespace tpusim::program
