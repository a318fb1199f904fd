// Writes the kernel of a fusion. Each step of the grid does the following, leaving out the parts
// that the fusion does not have:
//
//     at the first step of the reduction:  totals = its initial values
//     for each tile:                       sums = lhs x rhs + (0 at the first depth, or else sums)
//     at the last step of the depth:       for each tile: totals = reduce(totals, inner(sums))
//     at the last step of both:            for each tile: results = outer(totals)
//
// A dot or a reduction that fits in one tile needs no buffer, and is merged with the line that
// follows it. If much work follows a dot, that work is software-pipelined: each tile's runs during
// the last multiplication of the next tile.
#include "compiler/common/types.h"
#include "compiler/program/fuse/buffers.h"
#include "compiler/program/ir/attribute_names.h"
#include "compiler/program/kernels/fusion_windows.h"
#include "compiler/program/kernels/kernels.h"
#include "compiler/program/kernels/reduce_tile.h"

namespace tpusim::program {
namespace {

using Kind = Variable::Kind;

/// What all the tilings of a fusion share.
struct Interface {
  explicit Interface(FusionOp fusion)
      : iteration(iterationOf(fusion)), overwrites(overwritesOf(fusion)) {
    if (const auto listed = fusion->getAttrOfType<mlir::DenseI64ArrayAttr>(kInVmemAttr))
      in_vmem = Sizes(listed.asArrayRef());
    // XLA allocates an array on the host without filling it, so a fill does not cross the link.
    if (const auto listed = fusion->getAttrOfType<mlir::DenseI64ArrayAttr>(kOnHostAttr);
        listed && fusion.getNumOperands() > 0)
      on_host = Sizes(listed.asArrayRef());
    for (const Variable& variable : iteration.variables) {
      if (variable.table && !llvm::is_contained(tables, variable.table))
        tables.push_back(variable.table);
    }
    for (const auto [number, term] : llvm::enumerate(iteration.terms)) {
      if (!term.is_leaf) continue;
      const Plane plane = iteration.planes[term.stage];
      const auto* same = llvm::find_if(ports, [&](const Port& port) {
        return port.array == term.value && port.at == term.at && port.plane == plane;
      });
      port_of[static_cast<int>(number)] = same - ports.begin();
      if (same == ports.end())
        ports.push_back({term.value, term.at, plane, false, isInVmem(term.value),
                         llvm::is_contained(on_host, numberOf(term.value))});
    }
    inputs = ports.size();
    for (int64_t number = fusion.getNumOperands(); const Output& output : iteration.outputs) {
      ports.push_back({output.array, output.at, iteration.planes[Stage::kOuter], true,
                       llvm::is_contained(in_vmem, number), llvm::is_contained(on_host, number)});
      ++number;
    }
  }

  static int64_t numberOf(Value argument) {
    return cast<mlir::BlockArgument>(argument).getArgNumber();
  }
  bool isInVmem(Value argument) const { return llvm::is_contained(in_vmem, numberOf(argument)); }

  Iteration iteration;
  Sizes overwrites;
  Sizes in_vmem;
  Sizes on_host;
  Values tables;
  /// The inputs, and then one for each output.
  SmallVector<Port, 0> ports;
  size_t inputs = 0;
  /// The port of each term that is read from memory.
  DenseMap<int, size_t> port_of;
};

tpu::Precision precisionOf(hlo::DotGeneralOp dot) {
  using enum tpu::Precision;
  if (!elementOf(dot.getLhs()).isF32() && !elementOf(dot.getRhs()).isF32()) return bf16;
  if (const hlo::DotAlgorithmAttr algorithm = dot.getAlgorithmAttr()) {
    const int64_t passes = algorithm.getNumPrimitiveOperations();
    if (passes > 3 || !algorithm.getLhsPrecisionType().isIntOrFloat() ||
        algorithm.getLhsPrecisionType().getIntOrFloatBitWidth() > 16)
      return fp32;
    return passes > 1 ? bf16x3 : bf16;
  }
  hlo::Precision highest = hlo::Precision::DEFAULT;
  if (const mlir::ArrayAttr list = dot.getPrecisionConfigAttr()) {
    for (const hlo::PrecisionAttr each : list.getAsRange<hlo::PrecisionAttr>())
      highest = std::max(highest, each.getValue());
  }
  return std::array{bf16, bf16x3, fp32}[static_cast<size_t>(highest)];
}

class FusionKernel {
 public:
  FusionKernel(FusionOp fusion, StringRef name, const Interface& interface, const Tiling& tiling,
               const isa::Generation& chip)
      : interface_(interface),
        it_(interface.iteration),
        tiling_(tiling),
        chip_(chip),
        windows_(it_, tiling, interface.tables),
        b_(fusion.getLoc(), name, windows_.grid()),
        elements_(b_, chip),
        offsets_(it_.variables.size(), b_.number(0)),
        tiles_(it_.terms.size()) {}

  mlir::OwningOpRef<ModuleOp> write() && {
    declareArrays();
    if (spans(Kind::kContracted)) sums_ = newAccumulator(Kind::kReduced, sumType());
    if (spans(Kind::kReduced)) {
      for (const Value result : reduction().getResults())
        totals_.push_back(newAccumulator(Kind::kParallel, Elements::wordTypeOf(elementOf(result))));
    }
    writeBody();
    return b_.finish(chip_);
  }

 private:
  /// A buffer for a block of sums or of totals, with the variable along each of its axes.
  struct Accumulator {
    Value buffer;
    SmallVector<int> axes;
  };

  hlo::DotGeneralOp dot() const {
    return it_.terms[*it_.dot].value.getDefiningOp<hlo::DotGeneralOp>();
  }
  hlo::ReduceOp reduction() const {
    return it_.terms[*it_.reduction].value.getDefiningOp<hlo::ReduceOp>();
  }
  Type sumType() const { return Elements::wordTypeOf(elementOf(dot())); }
  bool isOfKind(int variable, Kind kind) const {
    return variable != kNoVariable && it_.variables[variable].kind == kind;
  }
  std::array<int64_t, 2> shapeOf(Plane plane) const {
    return {tiling_.tileOf(plane[0]), tiling_.tileOf(plane[1])};
  }

  /// Whether the variables of this kind take more than one tile.
  bool spans(Kind kind) const {
    return llvm::any_of(tiling_.order, [&](int variable) {
      return isOfKind(variable, kind) && tiling_.tiles[variable] < it_.sizeOf(variable);
    });
  }

  void declareArrays() {
    for (const Value table : interface_.tables)
      b_.prefetch({{countOf(table)}, elementOf(table), interface_.isInVmem(table)});
    const auto declare = [&](const Port& port, int64_t overwrites = -1) {
      const auto position = [&](ValueRange indices, ValueRange tables) {
        return windows_.positionOf(b_, port, indices, tables);
      };
      buffers_.push_back(port.is_output ? b_.output(windows_.windowOf(port), position, overwrites)
                                        : b_.input(windows_.windowOf(port), position));
    };
    for (const Port& port : ArrayRef(interface_.ports).take_front(interface_.inputs)) declare(port);
    const ArrayRef<Port> outputs = ArrayRef(interface_.ports).drop_front(interface_.inputs);
    Sizes targets;
    for (const auto [port, overwritten] : llvm::zip(outputs, interface_.overwrites)) {
      targets.push_back(overwritten < 0 ? -1 : b_.operands());
      if (overwritten >= 0) b_.inputInHbm(windows_.windowOf(port).array);
    }
    for (const auto [port, target] : llvm::zip(outputs, targets)) declare(port, target);
  }

  Accumulator newAccumulator(Kind deepest, Type word) {
    const Plane plane = it_.planes[Stage::kOuter];
    const auto counts = [&](int variable) {
      return variable != kNoVariable && it_.variables[variable].kind <= deepest;
    };
    SmallVector<int> axes = llvm::filter_to_vector(tiling_.order, [&](int variable) {
      return counts(variable) && tiling_.blocks[variable] > 1 &&
             !llvm::is_contained(plane, variable);
    });
    for (const int variable : plane) axes.push_back(counts(variable) ? variable : kNoVariable);
    const Sizes shape = llvm::map_to_vector(
        axes, [&](int variable) { return variable == kNoVariable ? 1 : tiling_.blocks[variable]; });
    return {b_.scratch(shape, word), axes};
  }

  Values offsetsOf(ArrayRef<int> axes) {
    return llvm::map_to_vector(axes, [&](int variable) {
      return variable == kNoVariable ? b_.number(0) : offsets_[variable];
    });
  }
  std::array<int64_t, 2> shapeOf(const Accumulator& accumulator) const {
    return shapeOf(Plane{accumulator.axes.end()[-2], accumulator.axes.back()});
  }
  Value load(const Accumulator& from) {
    return b_.load(from.buffer, offsetsOf(from.axes), shapeOf(from));
  }
  void store(const Accumulator& to, Value words) {
    b_.store(to.buffer, offsetsOf(to.axes), b_.broadcast(words, shapeOf(to)));
  }

  //===-- Loops ------------------------------------------------------------===//

  /// Whether the grid is at its first step, or at its last, along every variable of this kind and
  /// the deeper kinds.
  Value isAtEnd(Kind shallowest, bool is_first) {
    Value holds = b_.truth(true);
    for (const int variable : tiling_.order) {
      if (it_.variables[variable].kind < shallowest) continue;
      holds = b_.both(holds, b_.equal(windows_.stepOf(b_, variable, b_.indices()),
                                      b_.number(is_first ? 0 : windows_.stepsOf(variable) - 1)));
    }
    return holds;
  }

  void forEachTile(Kind deepest, llvm::function_ref<void()> body) {
    nest(llvm::filter_to_vector(tiling_.order,
                                [&](int variable) {
                                  return it_.variables[variable].kind <= deepest &&
                                         tiling_.blocks[variable] > tiling_.tiles[variable];
                                }),
         body);
  }

  void nest(ArrayRef<int> variables, llvm::function_ref<void()> body) {
    if (variables.empty()) {
      llvm::fill(tiles_, Tiles());
      return body();
    }
    int64_t unroll = tiling_.unroll;
    const auto tripsOf = [&](int variable) {
      return tiling_.blocks[variable] / tiling_.tiles[variable];
    };
    for (const int inner : variables.drop_front()) unroll /= tripsOf(inner);
    const int variable = variables.front();
    for (unroll = std::max<int64_t>(unroll, 1); tripsOf(variable) % unroll != 0;) --unroll;
    const Value before = offsets_[variable];
    b_.repeat(
        tripsOf(variable),
        [&](Value trip) {
          offsets_[variable] = b_.mul(trip, b_.number(tiling_.tiles[variable]));
          nest(variables.drop_front(), body);
        },
        unroll);
    offsets_[variable] = before;
  }

  Value zeros() {
    return arith::ConstantOp::create(
        b_, b_.getZeroAttr(mlir::VectorType::get(shapeOf(it_.planes[Stage::kOuter]), sumType())));
  }

  /// The present tile's sums, up to and with the present depth.
  Value sumsSoFar() {
    if (!sums_) return multiply(zeros());
    Value is_first = isAtEnd(Kind::kContracted, /*is_first=*/true);
    for (const int variable : tiling_.order) {
      if (isOfKind(variable, Kind::kContracted))
        is_first = b_.both(is_first, b_.equal(offsets_[variable], b_.number(0)));
    }
    return multiply(b_.createOrFold<arith::SelectOp>(is_first, zeros(), load(*sums_)));
  }

  /// Emits everything that follows the dot, for the current tile. If `counts` is given and false at
  /// run time, the totals are left unchanged.
  void finishTile(Value sums, Value counts = nullptr) {
    if (sums) define(*it_.dot, {Elements::ofWord(sums, elementOf(dot()))});
    if (it_.reduction) {
      storeOutputs(Stage::kInner);
      const Tiles totals = reduce();
      if (!totals_.empty()) return storeTotals(totals, counts);
      define(*it_.reduction, totals);
    }
    storeOutputs(Stage::kOuter);
  }

  /// The tiles of a block along some variables, numbered in row-major order.
  struct TileRange {
    SmallVector<int> variables;
    int64_t count = 1;
  };

  TileRange tilesAlong(bool is_contracted) const {
    TileRange range;
    for (const int variable : tiling_.order) {
      if (isOfKind(variable, Kind::kContracted) != is_contracted ||
          tiling_.blocks[variable] == tiling_.tiles[variable])
        continue;
      range.variables.push_back(variable);
      range.count *= tiling_.blocks[variable] / tiling_.tiles[variable];
    }
    return range;
  }

  void moveTo(const TileRange& range, Value number) {
    llvm::fill(tiles_, Tiles());
    for (const int variable : llvm::reverse(range.variables)) {
      const Value count = b_.number(tiling_.blocks[variable] / tiling_.tiles[variable]);
      const Value own = variable == range.variables.front()
                            ? number
                            : b_.createOrFold<arith::RemUIOp>(number, count);
      offsets_[variable] = b_.mul(own, b_.number(tiling_.tiles[variable]));
      number = b_.createOrFold<arith::DivUIOp>(number, count);
    }
  }

  /// The software-pipelined loop. The first iteration has no previous tile, so it finishes the
  /// first tile from garbage, and the next iteration finishes that tile properly.
  void multiplyAndFinishTogether() {
    const TileRange results = tilesAlong(/*is_contracted=*/false);
    const TileRange depths = tilesAlong(/*is_contracted=*/true);
    const Values outside = offsets_;
    const std::array<int64_t, 2> shape = shapeOf(it_.planes[Stage::kOuter]);
    const Value waiting = b_.scratch(shape, sumType());
    const Values corner(2, b_.number(0));
    const Value is_last = isAtEnd(Kind::kContracted, /*is_first=*/false);
    const Value plain_depths =
        b_.select(is_last, b_.number(depths.count - 1), b_.number(depths.count));
    b_.repeat(results.count, [&](Value tile) {
      moveTo(results, tile);
      if (sums_) {
        b_.loop(b_.number(0), plain_depths, {}, [&](Value depth, ValueRange /*carried*/) {
          moveTo(depths, depth);
          store(*sums_, sumsSoFar());
          return Values();
        });
      }
      b_.onlyIf(is_last, [&] {
        // The dot comes first, so that the scheduler fits the other work into what it leaves.
        const Value earlier = b_.load(waiting, corner, shape);
        moveTo(depths, b_.number(depths.count - 1));
        b_.store(waiting, corner, sumsSoFar());
        moveTo(results, b_.max(b_.sub(tile, b_.number(1)), b_.number(0)));
        finishTile(earlier, b_.less(b_.number(0), tile));
      });
    });
    b_.onlyIf(is_last, [&] {
      moveTo(results, b_.number(results.count - 1));
      finishTile(b_.load(waiting, corner, shape));
    });
    offsets_ = outside;
  }

  void writeBody() {
    if (!totals_.empty()) {
      b_.onlyIf(isAtEnd(Kind::kReduced, /*is_first=*/true),
                [&] { forEachTile(Kind::kParallel, [&] { storeTotals(initialTotals()); }); });
    }
    if (tiling_.overlaps_epilogue) {
      multiplyAndFinishTogether();
    } else {
      if (sums_) forEachTile(Kind::kContracted, [&] { store(*sums_, sumsSoFar()); });
      b_.onlyIf(isAtEnd(Kind::kContracted, /*is_first=*/false), [&] {
        forEachTile(Kind::kReduced, [&] {
          finishTile(sums_ ? load(*sums_) : it_.dot ? sumsSoFar() : nullptr);
        });
      });
    }
    if (totals_.empty()) return;
    b_.onlyIf(isAtEnd(Kind::kReduced, /*is_first=*/false), [&] {
      forEachTile(Kind::kParallel, [&] {
        define(*it_.reduction, loadTotals());
        storeOutputs(Stage::kOuter);
      });
    });
  }

  //===-- Values -----------------------------------------------------------===//

  /// The index of each element of a tile along one variable, as a row, a column or one element.
  Value indicesOf(int variable, Plane plane) {
    const Value first =
        b_.add(windows_.startOf(b_, variable, b_.indices(), b_.prefetched()), offsets_[variable]);
    if (!llvm::is_contained(plane, variable)) return b_.broadcast(first, {1, 1});
    const int axis = plane[0] == variable ? 0 : 1;
    Sizes shape{1, 1};
    shape[axis] = tiling_.tiles[variable];
    return b_.add(b_.iota(shape, axis), b_.broadcast(first, shape));
  }

  Tile count(const Term& term) {
    const auto number = [&](int64_t value) {
      return elements_.constant(b_.getI32IntegerAttr(static_cast<int32_t>(value)));
    };
    Operation* iota = term.value.getDefiningOp();
    Tile total = number(term.at.offset);
    for (const Stride& stride : term.at.strides) {
      const Tile index =
          Elements::ofWord(indicesOf(stride.variable, it_.planes[term.stage]), b_.getI32Type());
      total = elements_.apply(
          "add", {total, elements_.apply("multiply", {index, number(stride.step)}, iota)}, iota);
    }
    return elements_.convert(total, elementOf(term.value));
  }

  /// A last block that was moved back overlaps the previous one. This replaces the overlapping
  /// elements by `neutral`, so that they are not summed twice.
  Tile withoutOverlap(Tile tile, Kind kind, Plane plane, const Tile& neutral) {
    for (const int variable : tiling_.order) {
      if (!isOfKind(variable, kind) || it_.sizeOf(variable) % tiling_.blocks[variable] == 0)
        continue;
      const Value indices = indicesOf(variable, plane);
      const Value first_new =
          b_.mul(windows_.stepOf(b_, variable, b_.indices()), b_.number(tiling_.blocks[variable]));
      tile = elements_.select(b_.less(indices, b_.broadcast(first_new, vectorShapeOf(indices))),
                              neutral, tile);
    }
    return tile;
  }

  Value transposed(Value vector) {
    const ArrayRef<int64_t> shape = vectorShapeOf(vector);
    return tpu::TransposeOp::create(b_,
                                    mlir::VectorType::get({shape[1], shape[0]}, elementOf(vector)),
                                    vector, ArrayRef<int64_t>{1, 0});
  }
  static bool isTransposed(const Port& port) {
    return port.bufferPlane()[0] == port.plane[1] && port.plane[1] != kNoVariable;
  }

  /// Repeats each element `run` times along an axis.
  Value repeated(Value vector, int axis, int64_t run) {
    Sizes shape(vectorShapeOf(vector));
    const int64_t count = std::exchange(shape[axis], run);
    if (count == 1) return vector;
    Values runs;
    for (int64_t i = 0; i < count; ++i)
      runs.push_back(b_.broadcast(b_.part(vector, axis, i, 1), shape));
    shape[axis] *= count;
    return tpu::ConcatenateOp::create(b_, mlir::VectorType::get(shape, elementOf(vector)), runs,
                                      axis);
  }

  Tile loadLeaf(size_t number) {
    const Port& port = interface_.ports[number];
    const Plane plane = port.bufferPlane();
    Values starts = offsetsOf(port.bufferAxes(tiling_));
    std::array<int64_t, 2> shape{};
    for (const auto [variable, start, size] :
         llvm::zip(plane, llvm::MutableArrayRef(starts).take_back(2), shape)) {
      size = port.extentOf(variable, tiling_.tileOf(variable));
      if (port.at.stepOf(variable) < 0)
        start = b_.sub(b_.number(tiling_.blocks[variable] - size), start);
    }
    Tile tile = Elements::loaded(b_.load(buffers_[number], starts, shape), elementOf(port.array));
    for (const int axis : {0, 1}) {
      const Stride* stride = port.at.find(plane[axis]);
      if (!stride || (stride->step > 0 && stride->run == 1)) continue;
      Value words = elements_.word(tile);
      words = stride->run > 1
                  ? repeated(words, axis, stride->run)
                  : b_.gather(words,
                              b_.sub(b_.broadcast(b_.number(shape[axis] - 1), vectorShapeOf(words)),
                                     b_.iota(vectorShapeOf(words), axis)),
                              axis);
      tile = Elements::ofWord(words, tile.element, /*is_rounded=*/true);
    }
    if (isTransposed(port)) tile.vector = transposed(tile.vector);
    return tile;
  }

  /// Records a term's tiles. A value that is stored is also rounded for its users in this fusion,
  /// so that they agree with its users elsewhere.
  void define(int term, Tiles tiles) {
    const bool is_stored =
        llvm::any_of(it_.outputs, [&](const Output& output) { return output.term == term; });
    for (Tile& tile : tiles) {
      if (is_stored || !tile.element.isBF16()) tile = elements_.rounded(tile);
    }
    tiles_[term] = std::move(tiles);
  }

  /// The tile of `value`, which is the term's value or another result of the same operation.
  Tile tileOf(int number, Value value) {
    const Term& term = it_.terms[number];
    if (tiles_[number].empty()) define(number, {compute(number)});
    const auto result = dyn_cast<mlir::OpResult>(value);
    return tiles_[number][result && result.getOwner() == term.value.getDefiningOp()
                              ? result.getResultNumber()
                              : 0];
  }

  Tiles operandsOf(const Term& term) {
    Tiles operands;
    for (const auto [number, value] :
         llvm::zip(term.operands, term.value.getDefiningOp()->getOperands()))
      operands.push_back(tileOf(number, value));
    return operands;
  }

  Tile compute(int number) {
    const Term& term = it_.terms[number];
    if (term.is_leaf) return loadLeaf(interface_.port_of.at(number));
    Operation* op = term.value.getDefiningOp();
    const Tiles operands = operandsOf(term);
    if (isView(op)) return operands[0];
    if (isa<EmptyOp>(op)) return elements_.constant(b_.getZeroAttr(elementOf(term.value)));
    if (isa<hlo::ConstantOp>(op)) return elements_.constant(splatOf(term.value));
    b_.setLoc(op->getLoc());
    return isa<hlo::IotaOp>(op) ? count(term) : elements_.apply(op, operands);
  }

  void storeOutputs(Stage stage) {
    for (size_t number = interface_.inputs; const Output& output : it_.outputs) {
      const Port& port = interface_.ports[number];
      const Value buffer = buffers_[number++];
      if (it_.terms[output.term].stage != stage) continue;
      Operation* op = output.array.getDefiningOp();
      const Value source = isa<hlo::DynamicUpdateSliceOp>(op) ? op->getOperand(1)
                           : isa<PutSlabsOp>(op)              ? op->getOperand(0)
                                                              : output.array;
      const auto [rows, columns] = port.plane;
      const Value value = b_.broadcast(elements_.stored(tileOf(output.term, source)),
                                       {port.extentOf(rows, tiling_.tileOf(rows)),
                                        port.extentOf(columns, tiling_.tileOf(columns))});
      b_.store(buffer, offsetsOf(port.bufferAxes(tiling_)),
               isTransposed(port) ? transposed(value) : value);
    }
  }

  //===-- The dot and the reduction ----------------------------------------===//

  Value multiply(Value sums) {
    Tiles tiles = operandsOf(it_.terms[*it_.dot]);
    b_.setLoc(dot().getLoc());
    // Narrow integers that the MXU lacks are summed exactly only as bytes.
    const isa::FormatPair pair{compiler::formatOf(tiles[0].element, dot()),
                               compiler::formatOf(tiles[1].element, dot())};
    const bool needs_bytes = tiles[0].element.isInteger() && tiles[1].element.isInteger() &&
                             !chip_.mxu.native.contains(pair);
    std::array<Value, 2> sides;
    std::array<int64_t, 2> depths{};
    for (const auto [side, operand] : llvm::zip(std::array{Stage::kLhs, Stage::kRhs}, tiles)) {
      const Plane plane = it_.planes[side];
      const size_t place = side == it_.streamed ? 0 : 1;
      Tile tile = withoutOverlap(operand, Kind::kContracted, plane,
                                 elements_.constant(b_.getZeroAttr(operand.element)));
      if (needs_bytes) tile = elements_.convert(tile, b_.getI8Type());
      sides[place] = b_.broadcast(elements_.stored(tile), shapeOf(plane));
      const bool is_usual = plane == (place == 0 ? Plane{it_.planes[Stage::kOuter][0], it_.depth}
                                                 : Plane{it_.depth, it_.planes[Stage::kOuter][1]});
      depths[place] = is_usual == (place == 0) ? 1 : 0;
    }
    const auto axes =
        tpu::DotDimensionsAttr::get(b_.getContext(), depths[0], depths[1], 1 - depths[0],
                                    1 - depths[1], {0, 1 - depths[0], 1, 1 - depths[1]}, {}, {});
    return tpu::MatmulOp::create(b_, sums.getType(), sides[0], sides[1], sums, false, false,
                                 b_.getAttr<tpu::PrecisionAttr>(precisionOf(dot())), axes, false);
  }

  Tiles initialTotals() {
    return llvm::map_to_vector<2>(reduction().getInits(),
                                  [&](Value init) { return elements_.constant(splatOf(init)); });
  }

  Tiles loadTotals() {
    Tiles totals;
    for (const auto [accumulator, result] : llvm::zip(totals_, reduction().getResults()))
      totals.push_back(Elements::ofWord(load(accumulator), elementOf(result)));
    return totals;
  }

  void storeTotals(const Tiles& totals, Value counts = nullptr) {
    for (const auto [accumulator, total] : llvm::zip(totals_, totals)) {
      const Value words = b_.broadcast(elements_.word(total), shapeOf(accumulator));
      store(accumulator,
            counts ? arith::SelectOp::create(b_, counts, words, load(accumulator)) : words);
    }
  }

  /// The totals after this tile.
  Tiles reduce() {
    const Plane plane = it_.planes[Stage::kInner];
    Tiles tiles = operandsOf(it_.terms[*it_.reduction]);
    b_.setLoc(reduction().getLoc());
    Operation* combiner = hlo::combinerOf(reduction().getBody());
    for (const auto [tile, init] : llvm::zip(tiles, initialTotals())) {
      // A maximum or a minimum must equal one of the elements as they are stored, so they are
      // rounded first.
      if (!combiner || nameOf(combiner) != "add") tile = elements_.rounded(tile);
      tile = withoutOverlap(elements_.convert(tile, init.element), Kind::kReduced, plane, init);
      tile = Elements::ofWord(b_.broadcast(elements_.word(tile), shapeOf(plane)), tile.element,
                              tile.is_rounded);
    }
    for (const int axis : {0, 1}) {
      if (isOfKind(plane[axis], Kind::kReduced))
        tiles = reduceTile(b_, elements_, reduction(), tiles, axis);
    }
    if (totals_.empty() && combiner) return tiles;
    Tiles arguments = totals_.empty() ? initialTotals() : loadTotals();
    arguments.append(tiles);
    return elements_.call(reduction().getBody(), arguments);
  }

  const Interface& interface_;
  const Iteration& it_;
  const Tiling& tiling_;
  const isa::Generation& chip_;
  FusionWindows windows_;
  KernelBuilder b_;
  Elements elements_;
  /// The reference of each port's buffer.
  Values buffers_;
  std::optional<Accumulator> sums_;
  SmallVector<Accumulator, 1> totals_;
  /// By variable: where the present tile starts in the block.
  Values offsets_;
  /// By term: its results on the present tile, once they have been computed.
  SmallVector<Tiles, 0> tiles_;
};

}  // namespace

KernelSet fusionKernels(FusionOp fusion, StringRef name, const isa::Generation& chip) {
  const Interface interface(fusion);
  const ArrayRef<Port> inputs = ArrayRef(interface.ports).take_front(interface.inputs);
  KernelSet kernels;
  for (const Tiling& tiling : candidateTilings(interface.iteration, interface.ports, chip))
    kernels.candidates.push_back(FusionKernel(fusion, name, interface, tiling, chip).write());
  for (const Value table : interface.tables) kernels.operands.push_back(Interface::numberOf(table));
  for (const Port& port : inputs) kernels.operands.push_back(Interface::numberOf(port.array));
  llvm::copy_if(interface.overwrites, std::back_inserter(kernels.operands),
                [](int64_t operand) { return operand >= 0; });
  for (const Port& output : llvm::drop_begin(interface.ports, interface.inputs)) {
    Sizes& reuses = kernels.reuses.emplace_back();
    for (const Port& port : inputs) {
      const bool is_read_elsewhere = llvm::any_of(inputs, [&](const Port& other) {
        return other.array == port.array && other.at != output.at;
      });
      if (!is_read_elsewhere && bytesOf(port.array) == bytesOf(output.array))
        reuses.push_back(Interface::numberOf(port.array));
    }
  }
  return kernels;
}

}  // namespace tpusim::program
