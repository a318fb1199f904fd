#include "sim/core/product_queue.h"

#include <algorithm>
#include <chrono>

#include "sim/core/summation.h"

namespace tpusim::sim {
namespace {

/// A small launch is over before a thread would have started.
constexpr uint64_t kJobsBeforeThreads = 256;
/// Beyond this many, the core cannot issue products as fast as they are computed.
constexpr unsigned kMostWorkers = 3;

}  // namespace

ProductQueue::~ProductQueue() {
  stopping_ = true;
  for (std::thread& worker : workers_) worker.join();
}

ProductQueue::Job& ProductQueue::prepare() {
  const uint64_t number = submitted_.load(std::memory_order_relaxed);
  if (number >= kJobs) await(number - kJobs + 1);
  Job& job = jobs_[number % kJobs];
  if (!job.left) job.left = hwy::AllocateAligned<float>(size_t{kMostRows} * side_);
  if (!job.left) throw std::bad_alloc();
  return job;
}

uint64_t ProductQueue::submit() {
  const uint64_t number = submitted_.load(std::memory_order_relaxed);
  jobs_[number % kJobs].done.store(false, std::memory_order_relaxed);
  submitted_.store(number + 1, std::memory_order_release);
  if (number == kJobsBeforeThreads) {
    const unsigned spare = std::max(std::thread::hardware_concurrency(), 1U) - 1;
    while (workers_.size() < std::min(spare, kMostWorkers))
      workers_.emplace_back(&ProductQueue::work, this);
  }
  return number + 1;
}

void ProductQueue::await(uint64_t ticket) {
  for (; finished_ < ticket; ++finished_) {
    while (!jobs_[finished_ % kJobs].done.load(std::memory_order_acquire)) {
      if (!runOne()) std::this_thread::yield();
    }
  }
}

bool ProductQueue::runOne() {
  uint64_t number = claimed_.load(std::memory_order_relaxed);
  do {
    if (number >= submitted_.load(std::memory_order_acquire)) return false;
  } while (!claimed_.compare_exchange_weak(number, number + 1, std::memory_order_relaxed));
  Job& job = jobs_[number % kJobs];
  for (int i = 0; i < job.count; ++i) {
    job.summation ? multiplyAsChip(job.products[i], *job.summation)
                  : simd::multiply(job.products[i]);
  }
  job.done.store(true, std::memory_order_release);
  return true;
}

/// A job takes microseconds, less than a wake-up does. So an idle worker naps and looks again, and
/// nobody ever waits for it to wake: the core does the jobs that no worker has taken.
void ProductQueue::work() {
  constexpr int kLooksBeforeNap = 2000;
  for (int idle = 0; !stopping_.load(std::memory_order_relaxed);) {
    idle = runOne() ? 0 : std::min(idle + 1, kLooksBeforeNap);
    if (idle == kLooksBeforeNap) {
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    } else if (idle > 0) {
      std::this_thread::yield();
    }
  }
}

}  // namespace tpusim::sim
