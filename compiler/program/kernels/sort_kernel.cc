// A bitonic sort in VMEM. A block is some whole rows, laid end to end in lines of 128. In each
// round every element meets the one whose position differs in one bit, and takes the lesser or the
// greater of the two. That partner is in another lane or in another line, so one piece of code
// serves all rounds: it loads the lines above and below, picks one, and permutes its lanes.
//
// Each element carries its first position. That breaks ties, so the sort is stable, and it sends
// the padding to the end of its row.
#include "compiler/program/kernels/elements.h"
#include "compiler/program/kernels/kernels.h"

namespace tpusim::program {
namespace {

constexpr int kLaneBits = std::countr_zero(static_cast<uint64_t>(kLanes));
/// The lines that the straight-line code handles at a time, and the most lines in a block of short
/// rows.
constexpr int64_t kTileLines = 256;
constexpr int64_t kBlockLines = 1024;

class SortKernel {
 public:
  SortKernel(SortRowsOp sort, const isa::Generation& chip)
      : sort_(sort),
        chip_(chip),
        width_(shapeOf(sort.getResult(0))[1]),
        all_lines_(countOf(sort.getResult(0)) / kLanes),
        lines_(std::max(width_ / kLanes, std::gcd(all_lines_, kBlockLines))),
        tile_{std::min(lines_, kTileLines), kLanes},
        b_(sort.getLoc(), "sort", {{all_lines_ / lines_, true}}),
        elements_(b_, chip) {}

  mlir::OwningOpRef<ModuleOp> write() && {
    const auto position = [&](ValueRange grid, ValueRange /*tables*/) {
      return Values{b_.mul(grid[0], b_.number(lines_)), b_.number(0), b_.number(0)};
    };
    const auto windowOf = [&](Value array) {
      return KernelBuilder::Window{
          {{all_lines_, kLanes}, elementOf(array)}, {lines_, kLanes}, {lines_, kLanes}};
    };
    const Values inputs = llvm::map_to_vector(
        sort_.getInputs(), [&](Value array) { return b_.input(windowOf(array), position); });
    const Values outputs = llvm::map_to_vector(
        sort_.getInputs(), [&](Value array) { return b_.output(windowOf(array), position); });
    for (const Value array : sort_.getInputs()) types_.push_back(elementOf(array));
    types_.push_back(b_.getI32Type());
    // Each round reads one half of the buffer and writes the other. A margin lets a tile's
    // neighbours be loaded whole.
    for (const Type type : types_)
      work_.push_back(b_.scratch({2, lines_ + 2 * tile_[0], kLanes}, Elements::wordTypeOf(type)));
    if (std::ssize(types_) * lines_ * kLanes * 4 * 6 > chip_.memory.vmem_bytes)
      unsupported(sort_, fmt::format("a sort of rows of {} elements, which do not fit in VMEM,",
                                     sort_.getLength()));

    forEachTile([&](Value line) {
      for (const auto [input, type, work] : llvm::zip(inputs, types_, work_))
        store(work, b_.number(0), line,
              elements_.word(Elements::loaded(b_.load(input, {line, b_.number(0)}, tile_), type)));
      store(work_.back(), b_.number(0), line, bitsOf(positionsAt(line), b_.number(width_ - 1)));
    });
    const Value half = runRounds();
    forEachTile([&](Value line) {
      for (const auto [output, type, work] : llvm::zip(outputs, types_, work_))
        b_.store(output, {line, b_.number(0)},
                 elements_.stored(Elements::ofWord(load(work, half, line), type)));
    });
    return b_.finish(chip_);
  }

 private:
  void forEachTile(llvm::function_ref<void(Value line)> body) {
    b_.repeat(lines_ / tile_[0], [&](Value trip) { body(b_.mul(trip, b_.number(tile_[0]))); });
  }
  Values placeOf(Value half, Value line) {
    return {half, b_.add(line, b_.number(tile_[0])), b_.number(0)};
  }
  Value load(Value work, Value half, Value line) {
    return b_.load(work, placeOf(half, line), tile_);
  }
  void store(Value work, Value half, Value line, Value words) {
    b_.store(work, placeOf(half, line), words);
  }

  Value splat(Value scalar) { return b_.broadcast(scalar, tile_); }
  Value bitsOf(Value words, Value mask) { return b_.both(words, splat(mask)); }
  Value lacks(Value words, Value bit) { return b_.equal(bitsOf(words, bit), splat(b_.number(0))); }
  Value differ(Value a, Value b) { return build(b_, "arith.xori", {a, b}); }

  Value positionsAt(Value line) {
    const Value lines = b_.add(b_.iota(tile_, 0), splat(line));
    return b_.add(build(b_, "arith.shli", {lines, splat(b_.number(kLaneBits))}), b_.iota(tile_, 1));
  }

  /// Returns the half that holds the result.
  Value runRounds() {
    const Value one = b_.number(1);
    const auto power = [&](Value exponent) { return build(b_, "arith.shli", {one, exponent}); };
    const int64_t stages = std::countr_zero(static_cast<uint64_t>(width_));
    return b_.loop(one, b_.number(stages + 1), b_.number(0), [&](Value stage, ValueRange outer) {
      return b_.loop(b_.number(0), stage, outer, [&](Value round, ValueRange inner) {
        const Value distance = power(b_.sub(b_.sub(stage, round), one));
        forEachTile([&](Value line) {
          exchange(inner[0], line, distance, b_.both(power(stage), b_.number(width_ - 1)));
        });
        return Values{b_.sub(one, inner[0])};
      });
    })[0];
  }

  /// Runs whose positions have `descending_bit` are sorted downwards.
  void exchange(Value half, Value line, Value distance, Value descending_bit) {
    const Value positions = positionsAt(line);
    const Value is_lower = lacks(positions, distance);
    const Value lines_away = build(b_, "arith.shrui", {distance, b_.number(kLaneBits)});
    const Value above = b_.min(b_.add(line, lines_away), b_.number(lines_));
    const Value below = b_.max(b_.sub(line, lines_away), b_.number(-tile_[0]));
    const Value lanes = bitsOf(differ(positions, splat(distance)), b_.number(kLanes - 1));
    Values own;
    Values partners;
    for (const Value work : work_) {
      own.push_back(load(work, half, line));
      partners.push_back(b_.gather(
          b_.select(is_lower, load(work, half, above), load(work, half, below)), lanes, 1));
    }
    const Value wants_first =
        differ(differ(is_lower, lacks(positions, descending_bit)), splat(b_.truth(true)));
    const Value swaps = differ(comesFirst(own, partners), wants_first);
    for (const auto [work, mine, theirs] : llvm::zip(work_, own, partners))
      store(work, b_.sub(b_.number(1), half), line, b_.select(swaps, theirs, mine));
  }

  Value isBefore(ValueRange a, ValueRange b) {
    Tiles arguments;
    for (const auto [first, second, type] : llvm::zip(a.drop_back(), b, types_))
      arguments.append({Elements::ofWord(first, type, true), Elements::ofWord(second, type, true)});
    return splat(elements_.mask(elements_.call(sort_.getBody(), arguments)[0]));
  }

  /// Whether `a` sorts before `b`. Ties are broken by position, so this holds for exactly one of
  /// two elements, whatever the comparator does.
  Value comesFirst(ValueRange a, ValueRange b) {
    const Value is_less = isBefore(a, b);
    const Value are_real = b_.less(b_.max(a.back(), b.back()),
                                   splat(b_.number(static_cast<int64_t>(sort_.getLength()))));
    return b_.select(b_.both(are_real, differ(is_less, isBefore(b, a))), is_less,
                     b_.less(a.back(), b.back()));
  }

  SortRowsOp sort_;
  const isa::Generation& chip_;
  int64_t width_;
  int64_t all_lines_;
  /// The lines in a block.
  int64_t lines_;
  std::array<int64_t, 2> tile_;
  KernelBuilder b_;
  Elements elements_;
  /// Both have an entry for each operand, and a last one for the original positions.
  SmallVector<Type> types_;
  Values work_;
};

}  // namespace

KernelSet sortKernel(SortRowsOp sort, const isa::Generation& chip) {
  return onlyKernel(SortKernel(sort, chip).write(), sequence(0, sort.getNumOperands()));
}

}  // namespace tpusim::program
