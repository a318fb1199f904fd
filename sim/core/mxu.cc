#include "sim/core/mxu.h"

#include <algorithm>
#include <utility>

#include "sim/core/summation.h"
#include "sim/simd/simd.h"

namespace tpusim::sim {
namespace {

using simd::kPanelColumns;

constexpr int kLanes = isa::TensorCore::kLanes;

hwy::AlignedFreeUniquePtr<float[]> zeros(int count) {
  auto values = hwy::AllocateAligned<float>(count);
  if (!values) throw std::bad_alloc();
  std::fill_n(values.get(), count, 0.0F);
  return values;
}

}  // namespace

Mxu::Mxu(const isa::Generation& chip, MxuNumerics numerics, VregPool& pool, ProductQueue& queue)
    : chip_(&chip),
      numerics_(numerics),
      side_(chip.mxu.side),
      pool_(&pool),
      queue_(&queue),
      current_{zeros(side_ * side_)},
      sums_(isa::accumulatorVregs(chip)) {}

float& Mxu::weightAt(Weights& weights, int row, int column) const {
  return weights
      .panels[(column / kPanelColumns * side_ + row) * kPanelColumns + column % kPanelColumns];
}

void Mxu::pushColumns(isa::Format format, const uint32_t* vreg, Weights& weights, int row,
                      int column) {
  const int strips = isa::packingOf(format) * pool_->sublanes();
  strips_.resize(size_t{kLanes} * strips);
  simd::mxuOperand(format, vreg, pool_->sublanes(), {strips_.data(), kLanes});
  for (ptrdiff_t strip = 0; strip < strips; ++strip) {
    float* top = &weightAt(weights, row, column++);
    for (ptrdiff_t i = 0; i < kLanes; ++i) top[i * kPanelColumns] = strips_[strip * kLanes + i];
  }
}

void Mxu::push(const isa::Instruction& instruction, Row vregs) {
  Weights& staged = staged_[isa::stagingRegisterOf(instruction)];
  if (!staged.panels) staged.panels = zeros(side_ * side_);
  const isa::Format format = staged.format = instruction.format;
  const bool transposed = isa::isTransposingPush(instruction.opcode);
  const bool split = staged.is_split = isa::isSplitPush(instruction.opcode);
  const int packing = isa::packingOf(format);
  const int strips = packing * pool_->sublanes();
  if (staged.pushed + strips > (split ? kLanes : side_)) {
    fail(ErrorKind::kFault, "more weights were pushed than MXU {} holds", instruction.unit);
  }
  queue_->await(staged.last_use);
  const int width = vregs[1] ? 2 * kLanes : kLanes;
  if (transposed) {
    queue_->await(staged.last_push);
    for (int first = 0; first < width; first += kLanes) {
      pushColumns(format, vregs[first / kLanes], staged, split ? 0 : first,
                  (split ? first : 0) + staged.pushed);
    }
  } else {
    ProductQueue::Job& job = queue_->prepare();
    job.format = format;
    job.operand = vregs;
    job.keepOperand(pool_->words());
    job.weights = {&weightAt(staged, staged.pushed, 0), kPanelColumns,
                   size_t{kPanelColumns} * side_};
    staged.last_push = queue_->submit();
  }
  staged.pushed += strips;
  const int across = split ? kLanes : width;
  staged.depth = transposed ? across : staged.pushed;
  staged.columns = transposed ? staged.pushed : across;
}

void Mxu::latch(const isa::Instruction& instruction) {
  Weights& staged = staged_[isa::stagingRegisterOf(instruction)];
  if (staged.pushed == 0)
    fail(ErrorKind::kFault, "MXU {} loads weights that were never pushed", instruction.unit);
  queue_->await(staged.last_push);
  for (int column = staged.columns; column % kLanes != 0; ++column) {
    for (int row = 0; row < staged.depth; ++row) {
      weightAt(staged, row, column) = 0;
      if (staged.is_split) weightAt(staged, row, kLanes + column) = 0;
    }
  }
  std::swap(staged, current_);
  staged.pushed = staged.depth = staged.columns = 0;
}

const isa::Summation* Mxu::summationFor(isa::Format lhs) const {
  if (numerics_ == MxuNumerics::kFast || !isa::isFloat(lhs)) return nullptr;
  const isa::Summation* summation = knownSummation(*chip_, {lhs, current_.format});
  if (numerics_ == MxuNumerics::kAuto)
    return summation && isCoarse(*summation) ? summation : nullptr;
  if (!summation) {
    throw Error(
        {.kind = ErrorKind::kUnsupported,
         .message = fmt::format(
             "how the MXU of {} sums {} by {} is not known, so its numerics cannot be exact.",
             chip_->name, isa::nameOf(lhs), isa::nameOf(current_.format)),
         .remedy = "Use the default ones."});
  }
  return summation;
}

void Mxu::multiply(isa::Format format, Row vregs, std::optional<int> accumulator, bool is_steady) {
  const int packing = isa::packingOf(format);
  if (!chip_->mxu.native.contains({format, current_.format}))
    fail(ErrorKind::kFault, "the MXU holds no weights that it can multiply {} by",
         isa::nameOf(format));
  const int depth = std::min(current_.depth, vregs[1] ? 2 * kLanes : kLanes);
  const int across = side_ / kLanes;
  ProductQueue::Job& job = queue_->prepare();
  job.summation = summationFor(format);
  job.format = format;
  job.panels = current_.panels.get();
  job.is_split = current_.is_split;
  job.operand = vregs;
  if (!is_steady) job.keepOperand(pool_->words());
  for (int tile = 0; tile < across; ++tile) {
    const bool is_pushed =
        current_.is_split ? vregs[tile] != nullptr : tile * kLanes < current_.columns;
    job.depths[tile] = is_pushed ? depth : 0;
  }
  for (int i = 0; i < packing * across; ++i) job.results[i] = pool_->take();
  current_.last_use = queue_->submit();
  for (int i = 0; i < packing * across; ++i) {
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
