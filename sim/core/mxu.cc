#include "sim/core/mxu.h"

#include <algorithm>
#include <utility>

#include "isa/error.h"
#include "sim/simd/simd.h"

namespace tpusim::sim {

Mxu::Mxu(VregPool& pool, WorkQueue& queue)
    : pool_(&pool), queue_(&queue), sums_(isa::accumulatorVregs(chip())) {}

void Mxu::push(const isa::Instruction& instruction, MxuOperand vregs) {
  Weights& staged = staged_[isa::stagingRegisterOf(instruction)];
  if (!staged.values) {
    const size_t floats = queue_->arithmetic().floatsOfWeights();
    staged.values = allocateAligned<float>(floats);
    std::fill_n(staged.values.get(), floats, 0.0F);
  }
  const WeightsShape before = staged.shape;
  staged.shape.add(instruction, pool_->sublanes());
  if (staged.shape.strips > (staged.shape.is_split ? isa::TensorCore::kLanes : chip().mxu.side))
    fail(ErrorKind::kFault, "more weights were pushed than MXU {} holds", instruction.unit);

  queue_->await(staged.last_use);
  // A push of columns crosses the rows that earlier pushes wrote, so it runs alone.
  const bool transposes = isa::isTransposingPush(instruction.opcode);
  if (transposes) queue_->await(staged.last_push);
  WorkQueue::Job& job = queue_->prepare();
  job.work = WorkQueue::Push{&instruction, job.keep(vregs, pool_->words()), before.strips,
                             staged.values.get()};
  staged.last_push = queue_->submit();
  if (transposes) queue_->await(staged.last_push);
}

void Mxu::latch(const isa::Instruction& instruction) {
  Weights& staged = staged_[isa::stagingRegisterOf(instruction)];
  if (staged.shape.strips == 0)
    fail(ErrorKind::kFault, "MXU {} loads weights that were never pushed", instruction.unit);
  queue_->await(staged.last_push);
  queue_->arithmetic().pad(staged.shape, staged.values.get());
  std::swap(staged, current_);
  staged.shape = {};
}

void Mxu::multiply(isa::Format format, MxuOperand vregs, std::optional<int> accumulator,
                   bool is_steady) {
  const isa::FormatPair formats{format, current_.shape.format};
  if (!chip().mxu.native.contains(formats))
    fail(ErrorKind::kFault, "the MXU holds no weights that it can multiply {} by",
         isa::nameOf(format));
  const isa::Summation* summation = queue_->arithmetic().summationFor(formats);
  WorkQueue::Job& job = queue_->prepare();
  job.work = MxuArithmetic::Multiply{format, is_steady ? vregs : job.keep(vregs, pool_->words()),
                                     current_.shape, current_.values.get(), summation};
  const int results = isa::productVregs(chip(), format);
  for (int i = 0; i < results; ++i) job.results[i] = pool_->take();
  current_.last_use = queue_->submit();
  for (int i = 0; i < results; ++i) {
    (accumulator ? unsummed_ : results_)
        .push_back({job.results[i], current_.last_use, accumulator.value_or(0) + i,
                    isa::wideFormat(format)});
  }

  constexpr size_t kMostUnsummed = 32;
  while (unsummed_.size() > kMostUnsummed) sumOne();
}

Vreg Mxu::pop() {
  const Result result = results_.front();
  results_.pop_front();
  queue_->await(result.ticket);
  return result.vreg;
}

void Mxu::sumOne() {
  const Result product = unsummed_.front();
  unsummed_.pop_front();
  queue_->await(product.ticket);
  Vreg& sum = sums_[product.accumulator];
  if (sum) {
    simd::evaluate(isa::Alu::kAdd, product.format, sum, product.vreg, product.vreg, pool_->words());
    pool_->release(sum);
  }
  sum = product.vreg;
}

Vreg Mxu::takeSum(int accumulator) {
  while (std::ranges::count(unsummed_, accumulator, &Result::accumulator) > 0) sumOne();
  if (!sums_[accumulator]) std::fill_n(sums_[accumulator] = pool_->take(), pool_->words(), 0);
  return std::exchange(sums_[accumulator], nullptr);
}

}  // namespace tpusim::sim
