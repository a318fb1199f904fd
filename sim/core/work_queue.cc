#include "sim/core/work_queue.h"

#include <hwy/cache_control.h>
#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <chrono>
#include <system_error>

#include "sim/simd/simd.h"

namespace tpusim::sim {
namespace {

/// Unless `inParts` needs them sooner, threads start only after this many jobs, because a small
/// launch ends sooner than a thread starts.
constexpr uint64_t kJobsBeforeThreads = 256;
/// Beyond this many, the work that stays on the launch's own thread decides its time.
constexpr int kMostThreads = 8;

/// How a worker waits. A job takes less time than waking a thread does, so an idle worker spins,
/// then yields, and then sleeps briefly. No job has to wake it.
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

/// Tells a worker when to leave the jobs to the launch's own thread for a while. A worker that gets
/// a few short jobs spins between them, and so takes a whole core to save little time.
class Pacer {
 public:
  using Clock = std::chrono::steady_clock;

  void worked(Clock::duration time) { busy_ += time; }

  /// How long to rest now. That is a share of the time for which the worker has had too little to
  /// do, so a rest that turns out to be a mistake costs no more than that share.
  Clock::duration rest(Clock::time_point now) {
    using namespace std::chrono_literals;
    constexpr Clock::duration kWindow = 2ms;
    constexpr Clock::duration kPatience = 150ms;
    constexpr Clock::duration kLongestRest = 32ms;
    if (now - window_start_ < kWindow) return {};
    if (2 * std::exchange(busy_, {}) >= now - window_start_) last_useful_ = now;
    const Clock::duration slack = now - last_useful_;
    const Clock::duration rest = slack < kPatience ? 0ms : std::min(slack / 4, kLongestRest);
    window_start_ = now + rest;
    return rest;
  }

 private:
  Clock::time_point window_start_ = Clock::now();
  Clock::time_point last_useful_ = window_start_;
  Clock::duration busy_{};
};

/// Moves a new thread off the caller's CPU, and then lets it run anywhere again. Linux leaves it
/// beside its creator if the other CPUs look busy, as they do while the threads of NumPy's BLAS
/// spin after a product.
void moveToAnotherCpu(std::thread& thread) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  cpu_set_t others = allowed;
  CPU_CLR(sched_getcpu(), &others);
  if (pthread_setaffinity_np(thread.native_handle(), sizeof others, &others) == 0)
    pthread_setaffinity_np(thread.native_handle(), sizeof allowed, &allowed);
}

int threadsFor(const LaunchOptions& options) {
  if (options.threads > 0) return options.threads;
  cpu_set_t allowed;
  const int cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  return std::clamp(cores / options.side_by_side, 1, kMostThreads);
}

}  // namespace

MxuOperand WorkQueue::Job::keep(MxuOperand operand, size_t words) {
  for (size_t half = 0; half < operand.size() && operand[half]; ++half) {
    simd::copy(operand[half], kept[half].data(), words);
    operand[half] = kept[half].data();
  }
  return operand;
}

WorkQueue::WorkQueue(const isa::Generation& chip, const LaunchOptions& options)
    : arithmetic_(chip, options.mxu_numerics), threads_(threadsFor(options)) {}

WorkQueue::~WorkQueue() {
  {
    const std::scoped_lock lock(resting_);
    stopping_ = true;
  }
  stopped_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

float* WorkQueue::newScratch() {
  return scratch_.emplace_back(allocateAligned<float>(arithmetic_.floatsOfScratch())).get();
}

WorkQueue::Job& WorkQueue::prepare() {
  if (scratch_.empty()) newScratch();
  const uint64_t number = submitted_.load(std::memory_order_relaxed);
  if (number >= kJobs) await(number - kJobs + 1);
  std::unique_ptr<Job>& job = jobs_[number % kJobs];
  if (!job) job = std::make_unique_for_overwrite<Job>();
  return *job;
}

uint64_t WorkQueue::submit() {
  const uint64_t number = submitted_.load(std::memory_order_relaxed);
  jobs_[number % kJobs]->done.store(false, std::memory_order_relaxed);
  submitted_.store(number + 1, std::memory_order_release);
  if (number == kJobsBeforeThreads) startWorkers();
  return number + 1;
}

void WorkQueue::startWorkers() {
  try {
    while (std::ssize(workers_) + 1 < threads_)
      moveToAnotherCpu(workers_.emplace_back(&WorkQueue::work, this, newScratch()));
  } catch (const std::system_error&) {
    // The launch's own thread does the jobs that no worker takes.
    threads_ = static_cast<int>(workers_.size()) + 1;
  }
}

void WorkQueue::await(uint64_t ticket) {
  for (; finished_ < ticket; ++finished_) {
    for (Idler idler; !jobs_[finished_ % kJobs]->done.load(std::memory_order_acquire);) {
      if (!runOne(scratch_.front().get())) idler.idle();
    }
  }
}

void WorkQueue::inParts(int parts, const std::function<void(int)>& task) {
  if (parts == 1) return task(0);
  for (int number = 1; number < parts; ++number) {
    prepare().work = Part{&task, number};
    submit();
  }
  startWorkers();
  task(0);
  awaitAll();
}

bool WorkQueue::runOne(float* scratch) {
  uint64_t number = claimed_.load(std::memory_order_relaxed);
  do {
    if (number >= submitted_.load(std::memory_order_acquire)) return false;
  } while (!claimed_.compare_exchange_weak(number, number + 1, std::memory_order_relaxed));
  Job& job = *jobs_[number % kJobs];
  if (const auto* part = std::get_if<Part>(&job.work)) {
    (*part->task)(part->number);
  } else if (const auto* push = std::get_if<Push>(&job.work)) {
    arithmetic_.push(*push->instruction, push->operand, push->earlier_strips, push->weights,
                     scratch);
  } else {
    arithmetic_.multiply(std::get<MxuArithmetic::Multiply>(job.work), job.results.data(), scratch);
  }
  job.done.store(true, std::memory_order_release);
  return true;
}

void WorkQueue::work(float* scratch) {
  Pacer pacer;
  for (Idler idler; !stopping_.load(std::memory_order_relaxed);) {
    const Pacer::Clock::time_point start = Pacer::Clock::now();
    if (runOne(scratch)) {
      idler.reset();
      pacer.worked(Pacer::Clock::now() - start);
    } else if (const Pacer::Clock::duration rest = pacer.rest(start); rest.count() > 0) {
      std::unique_lock lock(resting_);
      stopped_.wait_for(lock, rest, [&] { return stopping_.load(); });
    } else {
      idler.idle();
    }
  }
}

}  // namespace tpusim::sim
