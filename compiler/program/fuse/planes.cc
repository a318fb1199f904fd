// Chooses the *planes* of a fusion: for each stage, the two loop variables that run along the rows
// and the lanes of its vregs.
#include "compiler/program/fuse/iteration.h"

namespace tpusim::program {
namespace {

/// A longer axis fills vregs, the MXU and a DMA no better.
constexpr int64_t kLongEnough = 512;
/// Runs shorter than a vreg's rows would each be a broadcast and a select of their own.
constexpr int64_t kShortestRun = 8;

/// An array that the kernel copies.
struct Port {
  const Position* at;
  std::optional<Stage> operand;
  int64_t bits;
  int64_t elements;
};

class PlaneChooser {
 public:
  explicit PlaneChooser(Iteration& iteration) : it_(iteration) {
    for (const Term& term : it_.terms) {
      if (term.is_leaf) {
        ports_.push_back({&term.at, feedsDot(term.stage) ? std::optional(term.stage) : std::nullopt,
                          storedBitsOf(elementOf(term.value)), countOf(term.value)});
      } else if (term.value.getDefiningOp<hlo::IotaOp>()) {
        counts_.push_back(&term.at);
      }
    }
    for (const Output& output : it_.outputs)
      ports_.push_back(
          {&output.at, std::nullopt, storedBitsOf(elementOf(output.array)), countOf(output.array)});
  }

  void run() {
    while (mergeOne(/*allows_runs=*/false) || (it_.dot && mergeOne(/*allows_runs=*/true))) {
    }
    if (it_.dot) {
      chooseForDot();
    } else {
      chooseForVpu();
    }
  }

 private:
  int count() const { return static_cast<int>(it_.variables.size()); }
  bool isFree(int number) const {
    const Variable& variable = it_.variables[number];
    return variable.size > 1 && variable.kind != Variable::kLookup && !variable.is_stepped;
  }

  template <typename Action>
  void forEachPosition(Action action) {
    for (Term& term : it_.terms) action(term.at);
    for (Output& output : it_.outputs) action(output.at);
  }

  /// Whether two variables can merge into one. With `allows_runs`, an array may lack the minor
  /// variable, as the scales of groups of weights do.
  bool canMerge(int major, int minor, bool allows_runs) const {
    const Variable& a = it_.variables[major];
    const Variable& b = it_.variables[minor];
    if (major == minor || !isFree(major) || !isFree(minor) || a.kind != b.kind ||
        a.side != b.side || a.is_whole || b.is_whole || a.run * b.run > 1)
      return false;
    if (allows_runs && (b.size < kShortestRun || b.size >= kLongEnough ||
                        (!b.side && b.kind != Variable::kContracted)))
      return false;
    const auto runTogether = [&](const Position* at) {
      return at->stepOf(major) == at->stepOf(minor) * b.size;
    };
    return llvm::all_of(counts_, runTogether) && llvm::all_of(ports_, [&](const Port& port) {
             return runTogether(port.at) ||
                    (allows_runs && !port.at->find(minor) && port.at->stepOf(major) > 0);
           });
  }

  bool mergeOne(bool allows_runs) {
    for (int minor = count(); minor-- > 0;) {
      for (int major = count(); major-- > 0;) {
        if (!canMerge(major, minor, allows_runs)) continue;
        const int64_t run = it_.variables[minor].size;
        forEachPosition([&](Position& at) {
          if (at.find(minor)) {
            llvm::erase_if(at.strides, [&](const Stride& each) { return each.variable == major; });
            return;
          }
          for (Stride& stride : at.strides) {
            if (stride.variable == major) stride = {minor, stride.step, run};
          }
        });
        if (allows_runs) it_.variables[minor].run = run;
        it_.variables[minor].size *= std::exchange(it_.variables[major].size, 1);
        return true;
      }
    }
    return false;
  }

  double bytesOf(const Port& port) const {
    return static_cast<double>(it_.elementsAt(*port.at)) * static_cast<double>(port.bits) / 8;
  }

  /// The largest array for which `counts` holds, or null.
  const Port* largestPort(llvm::function_ref<bool(const Port&)> counts) const {
    const Port* largest = nullptr;
    for (const Port& port : ports_) {
      if (counts(port) && (!largest || bytesOf(port) >= bytesOf(*largest))) largest = &port;
    }
    return largest;
  }

  /// The longest allowed variable. A variable that is contiguous in a large array counts as four
  /// times its length.
  int best(llvm::function_ref<bool(int)> is_allowed) const {
    const double most_bytes = bytesOf(*largestPort([](const Port&) { return true; }));
    int chosen = kNoVariable;
    int64_t best_score = 0;
    for (int number = 0; number < count(); ++number) {
      if (!isFree(number) || !is_allowed(number)) continue;
      const bool is_contiguous = llvm::any_of(ports_, [&](const Port& port) {
        return std::abs(port.at->stepOf(number)) == 1 &&
               (it_.dot || 8 * bytesOf(port) >= most_bytes);
      });
      int64_t score = std::min(it_.sizeOf(number), kLongEnough) * (is_contiguous ? 4 : 1);
      if (is_contiguous && it_.sizeOf(number) >= kLanes / 4) score += kLongEnough;
      if (it_.variables[number].is_whole) score = INT64_MAX;
      if (score < best_score) continue;
      chosen = number;
      best_score = score;
    }
    return chosen;
  }

  /// Orders the two variables as the array has them in memory, if it has both.
  static Plane asIn(const Port* port, Plane plane) {
    if (port && port->at->find(plane[0]) &&
        std::abs(port->at->stepOf(plane[0])) < std::abs(port->at->stepOf(plane[1])))
      std::swap(plane[0], plane[1]);
    return plane;
  }

  /// Whether each run of `lanes` indices of a variable is one row in some view of the array.
  bool hasRows(const Port& port, int variable, int64_t lanes) const {
    const int64_t step = port.at->stepOf(variable);
    if (step <= 0) return step == 0;
    const int64_t pitch = step * lanes;
    int64_t reach = port.at->offset % pitch;
    for (const Stride& stride : port.at->strides) {
      if (stride.variable == variable || stride.step % pitch == 0) continue;
      if (stride.step < 0) return false;
      reach += stride.step * (it_.sizeOf(stride.variable) - 1);
    }
    return port.elements % pitch == 0 && reach < step;
  }

  /// Splits a single variable into rows and lanes, if it is long and is a multiple of the lanes.
  Plane folded(int only) {
    const int64_t size = it_.sizeOf(only);
    const int64_t lanes = std::gcd(size, 8 * kLanes);
    if (lanes < kLanes || size < 16 * lanes || it_.variables[only].is_whole ||
        !llvm::all_of(ports_, [&](const Port& port) { return hasRows(port, only, lanes); }))
      return {kNoVariable, only};
    Variable rows = it_.variables[only];
    rows.size = size / lanes;
    it_.variables[only].size = lanes;
    it_.variables.push_back(rows);
    forEachPosition([&](Position& at) { at.add({0, {{count() - 1, at.stepOf(only)}}}, lanes); });
    return {count() - 1, only};
  }

  void chooseForVpu() {
    const int first = best([](int) { return true; });
    const int second = best([&](int number) { return number != first; });
    const Port* largest = largestPort(
        [&](const Port& port) { return port.at->find(first) && port.at->find(second); });
    it_.planes.fill(second == kNoVariable ? folded(first) : asIn(largest, {second, first}));
  }

  void chooseForDot() {
    const auto freeOf = [&](Stage side) {
      return best([&](int number) { return it_.variables[number].side == side; });
    };
    const Plane free{freeOf(Stage::kLhs), freeOf(Stage::kRhs)};
    const Plane result =
        asIn(largestPort([&](const Port& port) {
               return !port.operand && port.at->find(free[0]) && port.at->find(free[1]);
             }),
             free);
    it_.planes.fill(result);
    it_.streamed = result == free ? Stage::kLhs : Stage::kRhs;
    it_.depth =
        best([&](int number) { return it_.variables[number].kind == Variable::kContracted; });
    for (const Stage side : {Stage::kLhs, Stage::kRhs}) {
      it_.planes[side] =
          asIn(largestPort([&](const Port& port) { return port.operand == side; }),
               side == it_.streamed ? Plane{result[0], it_.depth} : Plane{it_.depth, result[1]});
    }
  }

  Iteration& it_;
  SmallVector<Port> ports_;
  /// The values of the iotas.
  SmallVector<const Position*> counts_;
};

}  // namespace

void choosePlanes(Iteration& iteration) { PlaneChooser(iteration).run(); }

}  // namespace tpusim::program
