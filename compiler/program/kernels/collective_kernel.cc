// The kernel that carries out a device's rows of a `CollectiveSchedule`, one after another.
#include "compiler/program/kernels/collective_schedule.h"
#include "compiler/program/kernels/elements.h"

namespace tpusim::program {
namespace {

using Schedule = CollectiveSchedule;

/// A sum goes through VMEM in blocks of this many bytes, in tiles of this many rows.
constexpr int64_t kCombinedBytes = 1 << 20;
constexpr int64_t kTileRows = 256;

class CollectiveKernel {
 public:
  CollectiveKernel(CollectiveOp collective, const Schedule& schedule, const isa::Generation& chip)
      : op_(collective),
        schedule_(schedule),
        chip_(chip),
        element_(elementOf(collective)),
        rank_(std::ssize(schedule.whole)),
        b_(collective.getLoc(), stringifyCollective(collective.getKind()), {}),
        elements_(b_, chip) {}

  mlir::OwningOpRef<ModuleOp> write() && {
    const int64_t rows = schedule_.table.getType().getDimSize(1);
    table_ = b_.prefetch({{rows * schedule_.width()}, b_.getI32Type()});
    declareArrays();
    semaphores_ = b_.semaphores(schedule_.semaphores + kLocalSemaphores);
    const Value greetings = b_.semaphoreAt(
        b_.scratch(1, b_.getType<tpu::SemaphoreType>(), tpu::MemorySpace::semaphore_mem),
        b_.number(0));
    b_.repeat(rows, [&](Value row) {
      row_ = b_.mul(row, b_.number(schedule_.width()));
      const Value action = field(Schedule::kAction);
      const auto on = [&](Schedule::Action own, llvm::function_ref<void()> body) {
        b_.onlyIf(b_.equal(action, b_.number(own)), body);
      };
      on(Schedule::kWait, [&] {
        b_.waitFor(b_.semaphoreAt(semaphores_, field(Schedule::kSemaphore)),
                   field(Schedule::kBytes));
      });
      on(Schedule::kGreet, [&] {
        tpu::SemSignalOp::create(b_, greetings, b_.number(1), field(Schedule::kPeer), Value(),
                                 Value());
      });
      on(Schedule::kAwait, [&] { b_.waitFor(greetings, field(Schedule::kBytes)); });
      on(Schedule::kPass, [&] { copy(whole_, whole_); });
      if (!landing_) return on(Schedule::kCopyIn, [&] { copy(own_, whole_); });
      on(Schedule::kSendPartial, [&] { copy(whole_, landing_); });
      on(Schedule::kCombine, [&] { combine(); });
      if (own_) on(Schedule::kCopyOut, [&] { copy(whole_, own_); });
    });
    return b_.finish(chip_);
  }

 private:
  /// For each of the two slots of a sum: its fetches, and its write.
  static constexpr int kLocalSemaphores = 4;

  /// Declares the kernel's arrays. A reduction accumulates in its operand's memory.
  void declareArrays() {
    if (!op_.getCombiner()) {
      own_ = b_.inputInHbm({schedule_.own, element_});
      whole_ = b_.outputInHbm({schedule_.whole, element_});
      return;
    }
    b_.inputInHbm({schedule_.whole, element_});
    if (op_.getKind() == Collective::ReduceScatter)
      own_ = b_.outputInHbm({schedule_.own, element_});
    whole_ = b_.outputInHbm({schedule_.whole, element_}, /*overwrites=*/1);
    landing_ = b_.outputInHbm({schedule_.landing, element_});
    const int64_t row_bytes = roundUp(columns(), kLanes) * storedBitsOf(element_) / 8;
    block_rows_ =
        roundUp(std::min(kCombinedBytes / row_bytes, schedule_.whole[rank_ - 2]), kTileRows);
    for (Value& buffer : buffers_)
      buffer = b_.scratch({2, block_rows_, columns()}, storedTypeOf(element_));
  }

  int64_t columns() const { return schedule_.whole.back(); }
  Value field(int64_t column) { return b_.loadScalar(table_, b_.add(row_, b_.number(column))); }
  /// Reads a box from the current row of the table. `which` is 0 for the source's start, 1 for the
  /// target's start, and 2 for the size.
  Values fields(int64_t which) {
    return llvm::map_to_vector(llvm::seq(rank_), [&](int64_t axis) {
      return field(Schedule::kCorners + which * rank_ + axis);
    });
  }

  void copy(Value source, Value target) {
    const Values size = fields(2);
    tpu::EnqueueDmaOp::create(b_, b_.slice(source, fields(0), schedule_.whole, size),
                              b_.semaphoreAt(semaphores_, b_.number(Schedule::kSentSemaphore)),
                              b_.slice(target, fields(1), schedule_.whole, size),
                              b_.semaphoreAt(semaphores_, field(Schedule::kSemaphore)),
                              field(Schedule::kPeer), Value(), Value());
  }

  /// Adds a box that has landed to the device's own, block by block. Each block is fetched while
  /// the previous one is summed.
  void combine() {
    const Values source = fields(0);
    const Values target = fields(1);
    Values counts = fields(2);
    counts.pop_back();
    const Value rows = counts.back();
    counts.back() = build(b_, "arith.divui",
                          {b_.add(rows, b_.number(block_rows_ - 1)), b_.number(block_rows_)});
    Value blocks = b_.number(1);
    for (const Value count : counts) blocks = b_.mul(blocks, count);

    const Value zero = b_.number(0);
    const Value one = b_.number(1);
    struct Block {
      Values offsets;
      Value slot, rows, bytes;
    };
    const auto blockAt = [&](Value number) {
      Block block{Values(rank_, zero), b_.both(number, one)};
      for (size_t axis = counts.size(); axis-- > 0;
           number = build(b_, "arith.divui", {number, counts[axis]}))
        block.offsets[axis] = build(b_, "arith.remui", {number, counts[axis]});
      Value& first_row = block.offsets[rank_ - 2];
      first_row = b_.mul(first_row, b_.number(block_rows_));
      block.rows = b_.min(b_.sub(rows, first_row), b_.number(block_rows_));
      const Value bits = b_.mul(block.rows, b_.number(columns() * storedBitsOf(element_)));
      block.bytes = build(b_, "arith.shrui", {b_.add(bits, b_.number(7)), b_.number(3)});
      return block;
    };
    const auto inArray = [&](Value array, ValueRange corner, const Block& block) {
      Values starts;
      for (const auto [start, offset] : llvm::zip(corner, block.offsets))
        starts.push_back(b_.add(start, offset));
      Values dynamic(rank_);
      dynamic[rank_ - 2] = block.rows;
      return b_.slice(array, starts, joined({Sizes(rank_ - 1, 1), columns()}), dynamic);
    };
    const auto inBuffer = [&](Value buffer, const Block& block) {
      return b_.slice(buffer, {block.slot, zero, zero}, {1, 1, columns()}, {Value(), block.rows});
    };
    const auto semaphore = [&](int64_t first, const Block& block) {
      return b_.semaphoreAt(semaphores_,
                            b_.add(b_.number(schedule_.semaphores + first), block.slot));
    };
    const auto fetch = [&](const Block& block) {
      b_.startCopy(inArray(landing_, source, block), inBuffer(buffers_[0], block),
                   semaphore(0, block));
      b_.startCopy(inArray(whole_, target, block), inBuffer(buffers_[1], block),
                   semaphore(0, block));
    };

    fetch(blockAt(zero));
    // The loop carries the bytes that are still being written out of each of the two slots.
    const Values leaving =
        b_.loop(zero, blocks, {zero, zero}, [&](Value number, ValueRange pending) {
          const Block block = blockAt(number);
          const Value next = b_.add(number, one);
          b_.onlyIf(b_.less(next, blocks), [&] { fetch(blockAt(next)); });
          b_.waitFor(semaphore(0, block), b_.add(block.bytes, block.bytes));
          b_.waitFor(semaphore(2, block), pending[0]);
          sum(block.slot, block.rows);
          b_.startCopy(inBuffer(buffers_[2], block), inArray(whole_, target, block),
                       semaphore(2, block));
          return Values{pending[1], block.bytes};
        });
    b_.waitFor(semaphore(2, {.slot = b_.both(blocks, one)}), leaving[0]);
    b_.waitFor(semaphore(2, {.slot = b_.both(b_.add(blocks, one), one)}), leaving[1]);
  }

  void sum(Value slot, Value rows) {
    const Value tiles =
        build(b_, "arith.divui", {b_.add(rows, b_.number(kTileRows - 1)), b_.number(kTileRows)});
    b_.loop(b_.number(0), tiles, {}, [&](Value tile, ValueRange /*carried*/) {
      const Values place{slot, b_.mul(tile, b_.number(kTileRows)), b_.number(0)};
      const auto load = [&](Value buffer) {
        return Elements::loaded(b_.load(buffer, place, {kTileRows, columns()}), element_);
      };
      b_.store(buffers_[2], place,
               elements_.stored(elements_.apply(*op_.getCombiner(),
                                                {load(buffers_[0]), load(buffers_[1])}, op_)));
      return Values();
    });
  }

  CollectiveOp op_;
  const Schedule& schedule_;
  const isa::Generation& chip_;
  Type element_;
  int64_t rank_;
  KernelBuilder b_;
  Elements elements_;
  Value table_;
  /// Where the present row starts in the table.
  Value row_;
  Value own_;
  Value whole_;
  Value landing_;
  Value semaphores_;
  /// The buffers for what has arrived, for the device's own share, and for their sum.
  std::array<Value, 3> buffers_;
  int64_t block_rows_ = 0;
};

}  // namespace

mlir::OwningOpRef<ModuleOp> collectiveKernel(CollectiveOp collective,
                                             const CollectiveSchedule& schedule,
                                             const isa::Generation& chip) {
  return CollectiveKernel(collective, schedule, chip).write();
}

}  // namespace tpusim::program
