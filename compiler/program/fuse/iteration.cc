#include "compiler/program/fuse/iteration.h"

#include <map>

namespace tpusim::program {
namespace {

/// These bound the size of a kernel, and its share of VMEM.
constexpr size_t kMostTerms = 512;
constexpr int kMostLeaves = 24;

/// A position along each axis of a value.
using Indices = SmallVector<Position>;

Position flatten(ArrayRef<Position> indices, ArrayRef<int64_t> shape) {
  Position flat;
  for (const auto [index, stride] : llvm::zip(indices, stridesOf(shape))) flat.add(index, stride);
  return flat;
}

/// An axis of the root, of the reduction or of the dot, and the variables that it is split into.
using Origin = std::pair<Variable::Kind, int64_t>;
using Splits = std::map<Origin, Sizes>;

/// One attempt to trace the positions of a fusion's values. If it finds that a variable has to be
/// split, it records the split and gives up, and the caller tries again.
class Tracer {
 public:
  Tracer(llvm::function_ref<bool(Operation*)> is_member, Splits& splits)
      : is_member_(is_member), splits_(splits) {}

  bool has_split = false;

  std::optional<Iteration> trace(Operation* root, ValueRange stored) {
    const bool is_update = isa<hlo::DynamicUpdateSliceOp, PutSlabsOp>(root);
    const Value top =
        is_update ? root->getOperand(isa<PutSlabsOp>(root) ? 0 : 1) : root->getResult(0);
    const Indices indices = newIndices(Variable::kParallel, shapeOf(top));
    const Position at = flatten(indices, shapeOf(top));
    const std::optional<Position> target = is_update ? targetOf(root, indices) : at;
    const std::optional<int> term = target ? visit(top, at, Stage::kOuter) : std::nullopt;
    if (!term) return std::nullopt;
    for (const Value array : stored) {
      if (array.getDefiningOp() == root) {
        result_.outputs.push_back({array, *term, *target});
      } else if (!addSideOutput(array)) {
        return std::nullopt;
      }
    }
    if (result_.dot && result_.reduction && result_.terms[*result_.dot].stage == Stage::kOuter)
      return std::nullopt;
    const bool is_copyable = llvm::all_of(result_.terms,
                                          [&](const Term& each) {
                                            return !each.is_leaf || hasBoxes(each.at, each.value);
                                          }) &&
                             hasBoxes(*target, root->getResult(0));
    return is_copyable ? std::optional(std::move(result_)) : std::nullopt;
  }

 private:
  Variable& variable(const Stride& stride) { return result_.variables[stride.variable]; }

  Position add(const Variable& variable, std::pair<Origin, size_t> factor = {}) {
    result_.variables.push_back(variable);
    factors_.push_back(factor);
    return {0, {{static_cast<int>(factors_.size() - 1), 1}}};
  }

  Indices newIndices(Variable::Kind kind, ArrayRef<int64_t> shape) {
    Indices indices(shape.size());
    for (const auto [axis, size] : llvm::enumerate(shape)) {
      if (size == 1) continue;
      const Origin origin(kind, axis);
      const Sizes factors = splits_.try_emplace(origin, Sizes{size}).first->second;
      for (const auto [number, factor, step] : llvm::enumerate(factors, stridesOf(factors)))
        indices[axis].add(add({kind, factor}, {origin, number}), step);
    }
    return indices;
  }

  /// The start of a window of `size` in an axis of `length`.
  Position startOf(Value start, int64_t size, int64_t length, int along = kNoVariable,
                   int64_t overhang = 0) {
    if (const std::optional<int64_t> fixed = integerOf(start);
        overhang == 0 && (fixed || size == length))
      return {std::clamp<int64_t>(fixed.value_or(0), 0, length - size)};
    const Variable lookup{.kind = Variable::kLookup,
                          .size = length - size + 1,
                          .table = start,
                          .along = along,
                          .overhang = overhang};
    for (const auto [number, known] : llvm::enumerate(result_.variables)) {
      if (std::tie(known.table, known.size, known.along, known.overhang) ==
          std::tie(lookup.table, lookup.size, lookup.along, lookup.overhang))
        return {0, {{static_cast<int>(number), 1}}};
    }
    return add(lookup);
  }

  /// Converts an index into the slabs of a ragged dot to an index into the array that the slabs are
  /// cut from.
  std::optional<Indices> inWholeArray(Indices indices, Value slabs, Value starts, Value array,
                                      bool is_written) {
    const int64_t height = shapeOf(slabs)[1];
    for (const size_t axis : {0, 1}) {
      if (shapeOf(slabs)[axis] > 1 &&
          (indices[axis].strides.size() != 1 || indices[axis].strides[0].step != 1 ||
           variable(indices[axis].strides[0]).size != shapeOf(slabs)[axis] ||
           variable(indices[axis].strides[0]).kind == Variable::kLookup))
        return std::nullopt;
    }
    int along = kNoVariable;
    for (const Stride& stride : indices[0].strides) {
      along = stride.variable;
      variable(stride).is_stepped = true;
      variable(stride).is_ordered |= is_written;
    }
    for (const Stride& stride : indices[1].strides) variable(stride).is_whole = true;
    indices[1].add(startOf(starts, height, shapeOf(array)[0], along, height - 1), 1);
    indices.erase(indices.begin());
    return indices;
  }

  std::optional<Position> targetOf(Operation* root, Indices indices) {
    const Value result = root->getResult(0);
    if (auto put = dyn_cast<PutSlabsOp>(root)) {
      const auto whole = inWholeArray(indices, put.getSlabs(), put.getStarts(), result, true);
      return whole ? std::optional(flatten(*whole, shapeOf(result))) : std::nullopt;
    }
    auto update = cast<hlo::DynamicUpdateSliceOp>(root);
    for (const auto [index, start, size, length] :
         llvm::zip(indices, update.getStarts(), shapeOf(update.getUpdate()), shapeOf(result)))
      index.add(startOf(start, size, length), 1);
    return flatten(indices, shapeOf(result));
  }

  /// The lowest row-major position that `at` reaches.
  int64_t lowestOf(const Position& at) {
    int64_t lowest = at.offset;
    for (const Stride& stride : at.strides)
      lowest += std::min<int64_t>(stride.step, 0) * (variable(stride).size - 1);
    return lowest;
  }

  void split(const Stride& stride, int64_t minor) {
    const Variable& own = variable(stride);
    if (own.kind == Variable::kLookup || own.size % minor != 0) return;
    const auto& [origin, number] = factors_[stride.variable];
    Sizes& factors = splits_[origin];
    factors[number] /= minor;
    factors.insert(factors.begin() + number + 1, minor);
    has_split = true;
  }

  /// The inverse of `flatten`. Empty if a sum could carry from one axis into the next.
  std::optional<Indices> indicesOf(const Position& at, ArrayRef<int64_t> shape) {
    const Sizes pitches = stridesOf(shape);
    Indices indices(shape.size());
    Sizes highest;
    for (const auto [index, size, pitch] : llvm::zip(indices, shape, pitches))
      highest.push_back(index.offset = lowestOf(at) / pitch % size);
    for (const Stride& stride : at.strides) {
      const int64_t step = std::abs(stride.step);
      const int64_t last = variable(stride).size - 1;
      const size_t axis =
          llvm::find_if(pitches, [&](int64_t pitch) { return pitch <= step; }) - pitches.begin();
      const int64_t length = shape[axis] * pitches[axis];
      if (step % pitches[axis] != 0) return std::nullopt;
      if (step * last >= length) {
        if (length % step == 0 && length > step) split(stride, length / step);
        return std::nullopt;
      }
      const int64_t own = stride.step / pitches[axis];
      indices[axis].add({-std::min<int64_t>(own, 0) * last, {{stride.variable, own}}}, 1);
      highest[axis] += std::abs(own) * last;
    }
    return llvm::equal(highest, shape, std::less()) ? std::optional(indices) : std::nullopt;
  }

  /// Whether a block of the loops is a box in some row-major view of the array, so that one DMA can
  /// copy it. That holds if each larger step is a multiple of a size that contains all the smaller
  /// steps.
  bool hasBoxes(const Position& at, Value array) {
    SmallVector<Stride> strides = at.strides;
    llvm::stable_sort(strides, [](const Stride& a, const Stride& b) {
      return std::abs(a.step) > std::abs(b.step);
    });
    const auto mayBeBlocked = [&](const Stride& stride) {
      return variable(stride).kind != Variable::kLookup && !variable(stride).is_stepped;
    };
    const auto reachFrom = [&](size_t first) {
      int64_t reach = 0;
      for (const Stride& stride : llvm::drop_begin(strides, first))
        reach += std::abs(stride.step) * (variable(stride).size - 1);
      return reach;
    };
    int64_t cell = countOf(array);
    SmallVector<int64_t> cells;  // Those that hold all the steps from some one on.
    for (const auto [number, stride] : llvm::enumerate(strides)) {
      if (lowestOf(at) % cell + reachFrom(number) < cell) cells.push_back(cell);
      cell = std::gcd(cell, stride.step);
      if (!mayBeBlocked(stride)) continue;
      if (llvm::none_of(cells, [&](int64_t each) { return each % stride.step == 0; })) return false;
      cells.clear();
    }
    return true;
  }

  /// Whether the loops of a stage reach each element of the value just once.
  bool coversOnce(const Position& at, Value value, Stage stage) {
    if (feedsDot(stage) || countOf(value) != result_.pointsOf(stage) || at.offset != 0)
      return false;
    SmallVector<Stride> strides = at.strides;
    llvm::sort(strides, [](const Stride& a, const Stride& b) { return a.step < b.step; });
    int64_t covered = 1;
    for (const Stride& stride : strides) {
      if (stride.step != covered || variable(stride).kind == Variable::kLookup) return false;
      covered *= variable(stride).size;
    }
    return covered == countOf(value);
  }

  bool addSideOutput(Value array) {
    for (const Visit& visit : visits_.lookup(array.getDefiningOp()->getResult(0))) {
      if (result_.terms[visit.term].is_leaf || !coversOnce(visit.at, array, visit.stage)) continue;
      result_.outputs.push_back({array, visit.term, visit.at});
      return true;
    }
    return false;
  }

  /// Returns the term, which all the results of an operation share.
  std::optional<int> visit(Value value, const Position& at, Stage stage, bool is_array = false) {
    Operation* op = value.getDefiningOp();
    const bool is_leaf = is_array || !op || !is_member_(op);
    const Value key = is_leaf ? value : op->getResult(0);
    for (const Visit& earlier : visits_.lookup(key)) {
      if (earlier.at == at && earlier.stage == stage) return earlier.term;
    }
    if (++visited_ > kMostTerms || (is_leaf && ++leaves_ > kMostLeaves)) return std::nullopt;
    Term term{key, stage, at, is_leaf};
    if (!is_leaf && !visitOperands(op, term)) return std::nullopt;
    result_.terms.push_back(std::move(term));
    const int number = static_cast<int>(result_.terms.size() - 1);
    if (!is_leaf && isa<hlo::DotGeneralOp>(op)) result_.dot = number;
    if (!is_leaf && isa<hlo::ReduceOp>(op)) result_.reduction = number;
    visits_[key].push_back({at, stage, number});
    return number;
  }

  bool visitOperand(Term& term, Value operand, const Position& at, Stage stage,
                    bool is_array = false) {
    const std::optional<int> own = visit(operand, at, stage, is_array);
    if (own) term.operands.push_back(*own);
    return own.has_value();
  }

  bool visitOperands(Operation* op, Term& term) {
    if (isa<hlo::ConstantOp, EmptyOp>(op)) return true;
    if (isElementwise(op) || isa<hlo::ReshapeOp>(op)) {
      return llvm::all_of(op->getOperands(), [&](Value operand) {
        return visitOperand(term, operand, term.at, term.stage);
      });
    }
    std::optional<Indices> indices = indicesOf(term.at, shapeOf(term.value));
    if (!indices) return false;
    if (auto iota = dyn_cast<hlo::IotaOp>(op)) {
      term.at = (*indices)[iota.getIotaDimension()];
      return true;
    }
    if (auto dot = dyn_cast<hlo::DotGeneralOp>(op)) return visitDot(dot, term, *indices);
    if (auto reduction = dyn_cast<hlo::ReduceOp>(op))
      return visitReduction(reduction, term, *indices);
    if (!isView(op)) return false;
    indices = throughView(op, *indices);
    if (!indices) return false;
    const Value input = op->getOperand(0);
    return visitOperand(term, input, flatten(*indices, shapeOf(input)), term.stage,
                        isTakenAsArray(op->getOpOperand(0)));
  }

  std::optional<Indices> throughView(Operation* op, Indices indices) {
    const ArrayRef<int64_t> from = shapeOf(op->getOperand(0));
    const ArrayRef<int64_t> to = shapeOf(op->getResult(0));
    Indices own(from.size());
    if (auto broadcast = dyn_cast<hlo::BroadcastInDimOp>(op)) {
      for (const auto [index, size, axis] :
           llvm::zip(own, from, broadcast.getBroadcastDimensions())) {
        if (size > 1) index = indices[axis];
      }
    } else if (auto transpose = dyn_cast<hlo::TransposeOp>(op)) {
      for (const auto [index, axis] : llvm::zip(indices, transpose.getPermutation()))
        own[axis] = index;
    } else if (auto slice = dyn_cast<hlo::SliceOp>(op)) {
      own = indices;
      for (const auto [index, start] : llvm::zip(own, slice.getStartIndices()))
        index.offset += start;
    } else if (auto slice = dyn_cast<hlo::DynamicSliceOp>(op)) {
      own = indices;
      for (const auto [index, start, size, length] : llvm::zip(own, slice.getStarts(), to, from))
        index.add(startOf(start, size, length), 1);
    } else if (auto reverse = dyn_cast<hlo::ReverseOp>(op)) {
      own = indices;
      for (const int64_t axis : reverse.getDimensions()) {
        own[axis] = {from[axis] - 1};
        own[axis].add(indices[axis], -1);
      }
    } else if (auto windows = dyn_cast<WindowsOp>(op)) {
      // Windows overlap, so a box can run along their positions or along their taps, but not both.
      for (size_t axis = 0, taps = from.size(); axis < from.size(); ++axis, ++taps) {
        own[axis].add(indices[axis], windows.getStrides()[axis]);
        own[axis].add(indices[taps], windows.getDilations()[axis]);
        for (const Stride& stride : indices[to[axis] >= to[taps] ? taps : axis].strides)
          variable(stride).is_stepped = true;
      }
    } else {
      auto slabs = cast<SlabsOp>(op);
      return inWholeArray(indices, slabs, slabs.getStarts(), slabs.getInput(), false);
    }
    return own;
  }

  bool visitReduction(hlo::ReduceOp reduction, Term& term, const Indices& kept) {
    if (term.stage != Stage::kOuter || std::exchange(has_reduction_, true) ||
        !coversOnce(term.at, term.value, term.stage))
      return false;
    const ArrayRef<int64_t> shape = shapeOf(reduction.getInputs()[0]);
    Sizes reduced(reduction.getDimensions());
    llvm::sort(reduced);
    Indices indices(shape.size());
    for (const auto [axis, index] : llvm::zip(hlo::freeAxes(std::ssize(shape), {}, reduced), kept))
      indices[axis] = index;
    for (const auto [axis, index] :
         llvm::zip(reduced, newIndices(Variable::kReduced, pick(shape, reduced))))
      indices[axis] = index;
    return llvm::all_of(reduction.getInputs(), [&](Value input) {
      return visitOperand(term, input, flatten(indices, shape), Stage::kInner);
    });
  }

  bool visitDot(hlo::DotGeneralOp dot, Term& term, ArrayRef<Position> result) {
    if (std::exchange(has_dot_, true) || !coversOnce(term.at, term.value, term.stage)) return false;
    const hlo::DotAxesAttr axes = dot.getDotDimensionNumbers();
    const Indices depth = newIndices(
        Variable::kContracted, pick(shapeOf(dot.getLhs()), axes.getLhsContractingDimensions()));
    size_t next_free = axes.getLhsBatchingDimensions().size();
    const auto visitSide = [&](Stage side, Value operand, ArrayRef<int64_t> batched,
                               ArrayRef<int64_t> contracted) {
      Indices indices(rankOf(operand));
      for (const auto [axis, index] : llvm::zip(batched, result)) indices[axis] = index;
      for (const auto [axis, index] : llvm::zip(contracted, depth)) indices[axis] = index;
      for (const int64_t axis : hlo::freeAxes(rankOf(operand), batched, contracted)) {
        indices[axis] = result[next_free++];
        for (const Stride& stride : indices[axis].strides) variable(stride).side = side;
      }
      return visitOperand(term, operand, flatten(indices, shapeOf(operand)), side);
    };
    return visitSide(Stage::kLhs, dot.getLhs(), axes.getLhsBatchingDimensions(),
                     axes.getLhsContractingDimensions()) &&
           visitSide(Stage::kRhs, dot.getRhs(), axes.getRhsBatchingDimensions(),
                     axes.getRhsContractingDimensions());
  }

  struct Visit {
    Position at;
    Stage stage;
    int term;
  };

  llvm::function_ref<bool(Operation*)> is_member_;
  Splits& splits_;
  Iteration result_;
  /// By variable: which factor of which axis it is.
  SmallVector<std::pair<Origin, size_t>> factors_;
  DenseMap<Value, SmallVector<Visit, 1>> visits_;
  size_t visited_ = 0;
  int leaves_ = 0;
  bool has_dot_ = false;
  bool has_reduction_ = false;
};

}  // namespace

const Stride* Position::find(int variable) const {
  const auto* found =
      llvm::find_if(strides, [&](const Stride& each) { return each.variable == variable; });
  return found == strides.end() ? nullptr : found;
}

int64_t Position::stepOf(int variable) const {
  const Stride* stride = find(variable);
  return stride ? stride->step : 0;
}

void Position::add(const Position& other, int64_t times) {
  offset += other.offset * times;
  for (const Stride& stride : other.strides) {
    auto* place =
        llvm::find_if(strides, [&](const Stride& own) { return own.variable >= stride.variable; });
    if (place == strides.end() || place->variable != stride.variable)
      place = strides.insert(place, {stride.variable, 0});
    place->step += stride.step * times;
  }
  llvm::erase_if(strides, [](const Stride& stride) { return stride.step == 0; });
}

int64_t Iteration::elementsAt(const Position& at) const {
  int64_t elements = 1;
  for (const Stride& stride : at.strides) {
    const Variable& own = variables[stride.variable];
    if (own.kind != Variable::kLookup) {
      elements *= own.size / stride.run;
    } else if (!at.find(own.along)) {
      elements *= sizeOf(own.along);
    }
  }
  return elements;
}

int64_t Iteration::pointsOf(Stage stage) const {
  const Variable::Kind deepest = feedsDot(stage)          ? Variable::kContracted
                                 : stage == Stage::kInner ? Variable::kReduced
                                                          : Variable::kParallel;
  int64_t points = 1;
  for (const Variable& variable : variables) {
    if (variable.kind <= deepest) points *= variable.size;
  }
  return points;
}

std::optional<Iteration> iterationOf(Operation* root,
                                     llvm::function_ref<bool(Operation*)> is_member,
                                     ValueRange stored) {
  Splits splits;
  while (true) {
    Tracer tracer(is_member, splits);
    std::optional<Iteration> iteration = tracer.trace(root, stored);
    if (iteration) choosePlanes(*iteration);
    if (iteration || !tracer.has_split) return iteration;
  }
}

Iteration iterationOf(FusionOp fusion) {
  Operation* terminator = &fusion.getBody().front().back();
  Operation* root = terminator->getPrevNode();
  std::optional<Iteration> iteration;
  if (root && root->getNumResults() > 0 &&
      llvm::none_of(terminator->getOperands(), llvm::IsaPred<mlir::BlockArgument>))
    iteration = iterationOf(root, [](Operation*) { return true; }, terminator->getOperands());
  if (!iteration) unsupported(fusion, "a fusion whose operations cannot share their loops");
  return std::move(*iteration);
}

bool isTakenAsArray(mlir::OpOperand& use) {
  const unsigned number = use.getOperandNumber();
  Operation* user = use.getOwner();
  if (isa<hlo::DynamicUpdateSliceOp>(user) && number == 0)
    return !use.get().getDefiningOp<EmptyOp>();
  if (isa<SlabsOp>(user)) return number == 1 || shapeOf(user->getResult(0))[1] > 1;
  if (isa<PutSlabsOp>(user)) return number == 1;
  const bool is_start = (isa<hlo::DynamicSliceOp>(user) && number > 0) ||
                        (isa<hlo::DynamicUpdateSliceOp>(user) && number > 1);
  return is_start && !use.get().getDefiningOp<hlo::ConstantOp>();
}

int costOf(Operation* op) {
  if (!isElementwise(op)) return 0;
  const StringRef name = nameOf(op);
  if (name == "divide" || name == "remainder") {
    if (name == "remainder" || !isa<mlir::FloatType>(elementOf(op->getResult(0)))) return 100;
    return op->getOperand(1).getDefiningOp<hlo::BroadcastInDimOp>() || splatOf(op->getOperand(1))
               ? 1
               : 6;
  }
  if (name == "square") return 1;
  return llvm::StringSwitch<int>(name)
      .Cases({"exponential", "exp2", "log", "log2", "tanh", "sign", "reduce_precision"}, 3)
      .Cases({"logistic", "sqrt", "rsqrt", "log_plus_one", "exponential_minus_one"}, 8)
      .Cases({"sine", "cosine", "tan", "atan2", "power", "cbrt"}, 60)
      .Default(isa<hlo::ChloDialect>(op->getDialect()) ? 60 : 1);
}

}  // namespace tpusim::program
