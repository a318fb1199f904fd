// Gathers and scatters, which copy just the rows that their indices name. An index decides only an
// address and never a branch, so the time is the same for any indices.
#include "compiler/program/kernels/elements.h"
#include "compiler/program/kernels/kernels.h"

namespace tpusim::program {
namespace {

/// A gather waits for its copies after this many rows.
constexpr int64_t kGatheredPerStep = 512;
constexpr int64_t kGatherUnroll = 4;
/// A scatter has this many rows in VMEM at a time. It compares every pair of their indices.
constexpr int64_t kScatteredPerStep = 16;
constexpr int64_t kScatteredElements = 1 << 19;

/// `count` rows in even steps. The last step is moved back, if it has to be, to stay whole.
struct Batches {
  Batches(int64_t count, int64_t most)
      : count(count), steps(ceilDiv(count, most)), size(ceilDiv(count, steps)) {}

  Value startOf(KernelBuilder& b, Value step) const {
    return b.min(b.mul(step, b.number(size)), b.number(count - size));
  }
  Value indicesWindow(KernelBuilder& b, size_t grid_axis) const {
    return b.input({{{count}, b.getI32Type()}, {size}, {size}, tpu::MemorySpace::smem},
                   [&](ValueRange grid, ValueRange /*tables*/) {
                     return Values{startOf(b, grid[grid_axis]), b.number(0)};
                   });
  }

  int64_t count;
  int64_t steps;
  int64_t size;
};

KernelBuilder::Array arrayOf(Value value) { return {Sizes(shapeOf(value)), elementOf(value)}; }
int64_t bytesIn(int64_t elements, Value like) {
  return ceilDiv(elements * storedBitsOf(elementOf(like)), 8);
}

/// The widest allowed part that divides a row evenly. A scatter may add, so its parts must not
/// overlap.
int64_t partWidthOf(int64_t width) {
  int64_t part = std::min(width, kScatteredElements / kScatteredPerStep);
  while (width % part != 0) --part;
  return part < kLanes && width <= kScatteredElements ? width : part;
}

}  // namespace

KernelSet gatherKernel(GatherRowsOp gather, const isa::Generation& chip) {
  const int64_t rows = shapeOf(gather.getTable())[0];
  const int64_t width = shapeOf(gather)[1];
  const int64_t row_bytes = bytesIn(width, gather);
  if (row_bytes > INT32_MAX) unsupported(gather, "a gather of slices of more than 2 GiB");
  const Batches batches(shapeOf(gather)[0], std::min(kGatheredPerStep, INT32_MAX / row_bytes));
  KernelBuilder b(gather.getLoc(), "gather", {{batches.steps, true}});
  const Value indices = batches.indicesWindow(b, 0);
  // Each row is seen as whole tiles of its own, and so is one piece for its DMA.
  const Sizes row = width % kLanes == 0 ? Sizes{width / kLanes, kLanes} : Sizes{1, width};
  const Value table = b.inputInHbm({joined({rows, row}), elementOf(gather)});
  const Value result = b.outputInHbm({joined({batches.count, row}), elementOf(gather)});
  const Value landed = b.semaphoreAt(b.semaphores(1), b.number(0));

  const Value first = batches.startOf(b, b.indices()[0]);
  const auto rowOf = [&](Value array, Value index) {
    return b.slice(array, {index, b.number(0), b.number(0)}, joined({int64_t{1}, row}));
  };
  b.repeat(
      batches.size,
      [&](Value i) {
        b.startCopy(rowOf(table, b.clamp(b.loadScalar(indices, i), 0, rows - 1)),
                    rowOf(result, b.add(first, i)), landed);
      },
      std::gcd(batches.size, kGatherUnroll));
  b.waitFor(landed, b.number(batches.size * row_bytes));
  return onlyKernel(b.finish(chip), {1, 0});
}

/// Fetches a batch of rows, updates them in order, and writes them back. Where an index repeats,
/// each update starts from the one before, and all write back the last.
KernelSet scatterKernel(ScatterRowsOp scatter, const isa::Generation& chip) {
  const Type element = elementOf(scatter);
  const int64_t rows = shapeOf(scatter)[0];
  const int64_t width = shapeOf(scatter)[1];
  const int64_t part = partWidthOf(width);
  const Batches batches(shapeOf(scatter.getUpdates())[0],
                        std::min(kScatteredPerStep, kScatteredElements / part));
  KernelBuilder b(scatter.getLoc(), "scatter", {{width / part, true}, {batches.steps, false}});
  Elements elements(b, chip);
  const Sizes buffer{batches.size, 1, part};
  const Value indices = batches.indicesWindow(b, 1);
  const Value updates = b.input({arrayOf(scatter.getUpdates()), {batches.size, part}, buffer},
                                [&](ValueRange grid, ValueRange /*tables*/) {
                                  return Values{batches.startOf(b, grid[1]),
                                                b.mul(grid[0], b.number(part)), b.number(0)};
                                });
  b.inputInHbm(arrayOf(scatter));
  const Value table = b.outputInHbm(arrayOf(scatter), /*overwrites=*/2);
  const Value slots = b.scratch(buffer, storedTypeOf(element));
  const Value landed = b.semaphoreAt(b.semaphores(1), b.number(0));

  const Value zero = b.number(0);
  const Value column = b.mul(b.indices()[0], b.number(part));
  const Value repeats =
      b.sub(b.mul(b.indices()[1], b.number(batches.size)), batches.startOf(b, b.indices()[1]));
  const auto tableRow = [&](Value row) { return b.slice(table, {row, column}, {1, part}); };
  const auto slot = [&](Value number) {
    return b.slice(slots, {number, zero, zero}, {1, 1, part});
  };
  const auto loadRow = [&](Value from, Value number) {
    return Elements::loaded(b.load(from, {number, zero, zero}, {1, part}), element);
  };
  const Value all_bytes = b.number(batches.size * bytesIn(part, scatter));

  Values targets;
  Values is_dropped;
  for (int64_t i = 0; i < batches.size; ++i) {
    const Value index = b.loadScalar(indices, b.number(i));
    is_dropped.push_back(b.either(b.less(index, zero), b.less(b.number(i), repeats)));
    targets.push_back(b.clamp(index, 0, rows - 1));
    b.startCopy(tableRow(targets.back()), slot(b.number(i)), landed);
  }
  b.waitFor(landed, all_bytes);
  // The last of the first `end` slots that holds the same row as slot i, or slot i itself if there
  // is none.
  const auto latestOf = [&](int64_t i, int64_t first, int64_t end) {
    Value latest = b.number(i);
    for (int64_t j = first; j < end; ++j)
      latest = b.select(b.equal(targets[i], targets[j]), b.number(j), latest);
    return latest;
  };
  for (int64_t i = 0; i < batches.size; ++i) {
    const Tile old = loadRow(slots, latestOf(i, 0, i));
    const Tile updated = elements.call(scatter.getBody(), {old, loadRow(updates, b.number(i))})[0];
    const Value drops = elements.mask(
        Elements::ofWord(b.broadcast(b.asNumber(is_dropped[i]), {1, part}), b.getI1Type()));
    b.store(slots, {b.number(i), zero, zero},
            elements.stored(elements.select(drops, old, updated)));
  }
  for (int64_t i = 0; i < batches.size; ++i)
    b.startCopy(slot(latestOf(i, i + 1, batches.size)), tableRow(targets[i]), landed);
  b.waitFor(landed, all_bytes);
  return onlyKernel(b.finish(chip), {1, 2, 0});
}

}  // namespace tpusim::program
