#include "sim/core/product_queue.h"

#include <hwy/cache_control.h>
#include <sched.h>

#include <algorithm>
#include <chrono>
#include <system_error>

#include "sim/core/summation.h"
#include "sim/simd/coarse_sum.h"

namespace tpusim::sim {
namespace {

/// Threads start only after this many jobs, because a small launch ends sooner than a thread
/// starts.
constexpr uint64_t kJobsBeforeThreads = 256;
/// Beyond this many, the core cannot issue products as fast as they are computed.
constexpr int kMostThreads = 4;

/// How a worker waits. A job takes less time than waking a thread does, so an idle worker spins,
/// then yields, and then sleeps briefly. Nothing ever has to wake it.
class Idler {
 public:
  void reset() { looks_ = 0; }
  void idle() {
    constexpr int kSpins = 200;
    constexpr int kYields = 2000;
    if (looks_ == kSpins + kYields)
      return std::this_thread::sleep_for(std::chrono::microseconds(50));
    if (++looks_ <= kSpins) {
      hwy::Pause();
    } else {
      std::this_thread::yield();
    }
  }

 private:
  int looks_ = 0;
};

}  // namespace

void ProductQueue::Job::keepOperand(size_t words) {
  for (size_t half = 0; half < operand.size() && operand[half]; ++half) {
    simd::copy(operand[half], kept[half].data(), words);
    operand[half] = kept[half].data();
  }
}

ProductQueue::ProductQueue(const isa::Generation& chip, const LaunchOptions& options)
    : side_(chip.mxu.side),
      sublanes_(chip.sublanes),
      threads_(options.threads),
      side_by_side_(options.side_by_side) {}

ProductQueue::~ProductQueue() {
  stopping_ = true;
  for (std::thread& worker : workers_) worker.join();
}

float* ProductQueue::newScratch() {
  float* room = scratch_.emplace_back(hwy::AllocateAligned<float>(size_t{kMostRows} * side_)).get();
  if (!room) throw std::bad_alloc();
  return room;
}

ProductQueue::Job& ProductQueue::prepare() {
  if (scratch_.empty()) newScratch();
  const uint64_t number = submitted_.load(std::memory_order_relaxed);
  if (number >= kJobs) await(number - kJobs + 1);
  std::unique_ptr<Job>& job = jobs_[number % kJobs];
  if (!job) job = std::make_unique_for_overwrite<Job>();
  job->task = nullptr;
  job->weights.reset();
  return *job;
}

uint64_t ProductQueue::submit() {
  const uint64_t number = submitted_.load(std::memory_order_relaxed);
  jobs_[number % kJobs]->done.store(false, std::memory_order_relaxed);
  submitted_.store(number + 1, std::memory_order_release);
  if (number == kJobsBeforeThreads) startWorkers();
  return number + 1;
}

void ProductQueue::startWorkers() {
  cpu_set_t allowed;
  const int cores =
      sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : kMostThreads;
  const int threads = threads_ > 0 ? threads_ : std::min(cores / side_by_side_, kMostThreads);
  try {
    while (std::ssize(workers_) + 1 < threads)
      workers_.emplace_back(&ProductQueue::work, this, newScratch());
  } catch (const std::system_error&) {
    return;  // The core does the jobs that no worker takes.
  }
}

void ProductQueue::await(uint64_t ticket) {
  for (; finished_ < ticket; ++finished_) {
    for (Idler idler; !jobs_[finished_ % kJobs]->done.load(std::memory_order_acquire);) {
      if (!runOne(scratch_.front().get())) idler.idle();
    }
  }
}

void ProductQueue::inHalves(const std::function<void(int)>& task) {
  if (workers_.empty()) {
    task(0);
    return task(1);
  }
  prepare().task = &task;
  const uint64_t ticket = submit();
  task(0);
  await(ticket);
}

void ProductQueue::compute(const Job& job, float* left) const {
  if (job.task) return (*job.task)(1);
  simd::Panels rows = job.weights.value_or(simd::Panels{left, static_cast<size_t>(side_)});
  for (const uint32_t* vreg : job.operand) {
    if (vreg) simd::mxuOperand(job.format, vreg, sublanes_, rows);
    rows.values += isa::TensorCore::kLanes / simd::kPanelColumns * rows.panel_step;
  }
  if (job.weights) return;
  const int across = side_ / isa::TensorCore::kLanes;
  const int packing = isa::packingOf(job.format);
  std::array<uint32_t*, kMostRows> lines;
  for (int tile = 0; tile < across; ++tile) {
    for (int part = 0, row = 0; part < packing; ++part) {
      for (int sublane = 0; sublane < sublanes_; ++sublane)
        lines[row++] = sublaneOf(job.results[part * across + tile], sublane);
    }
    const ptrdiff_t column = ptrdiff_t{tile} * isa::TensorCore::kLanes;
    const simd::Product product{.left = left + (job.is_split ? column : 0),
                                .panels = job.panels + column * side_,
                                .rows = packing * sublanes_,
                                .depth = job.depths[tile],
                                .side = side_,
                                .to_integer = !isa::isFloat(job.format),
                                .out = lines.data()};
    if (!job.summation) {
      simd::multiply(product);
    } else if (isa::bitsOf(job.format) == 8 && simd::fitsInF32(*job.summation)) {
      simd::multiplyCoarsely(product, *job.summation);
    } else {
      multiplyAsChip(product, *job.summation);
    }
  }
}

bool ProductQueue::runOne(float* left) {
  uint64_t number = claimed_.load(std::memory_order_relaxed);
  do {
    if (number >= submitted_.load(std::memory_order_acquire)) return false;
  } while (!claimed_.compare_exchange_weak(number, number + 1, std::memory_order_relaxed));
  Job& job = *jobs_[number % kJobs];
  compute(job, left);
  job.done.store(true, std::memory_order_release);
  return true;
}

void ProductQueue::work(float* left) {
  for (Idler idler; !stopping_.load(std::memory_order_relaxed);) {
    if (runOne(left)) {
      idler.reset();
    } else {
      idler.idle();
    }
  }
}

}  // namespace tpusim::sim
