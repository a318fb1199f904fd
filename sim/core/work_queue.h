// The worker threads of a launch. They take the MXU's pushes and products, parts of hot blocks and
// halves of large copies. The result of a job depends only on its operands, so its bits do not
// depend on which thread computes it, or when. A program pops a product many cycles after it issued
// the multiply, which gives the workers time.
#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <variant>
#include <vector>

#include "sim/semantics/products.h"

namespace tpusim::sim {

class WorkQueue {
 public:
  /// The arguments of `MxuArithmetic::push`.
  struct Push {
    const isa::Instruction* instruction;
    MxuOperand operand;
    int earlier_strips;
    float* weights;
  };
  /// One of the calls that `inParts` makes.
  struct Part {
    const std::function<void(int)>* task;
    int number;
  };
  struct Job {
    /// Returns a copy of an operand, which lasts as long as the job.
    MxuOperand keep(MxuOperand operand, size_t words);

    using Words =
        std::array<uint32_t, size_t{MxuArithmetic::kMostSublanes} * isa::TensorCore::kLanes>;
    alignas(64) std::array<Words, 2> kept;
    std::variant<Part, Push, MxuArithmetic::Multiply> work;
    /// The result vregs of a multiply.
    std::array<Vreg, MxuArithmetic::kMostResults> results;
    alignas(64) std::atomic<bool> done;
  };

  WorkQueue(const isa::Generation& chip, const LaunchOptions& options);
  WorkQueue(const WorkQueue&) = delete;
  WorkQueue& operator=(const WorkQueue&) = delete;
  ~WorkQueue();

  const MxuArithmetic& arithmetic() const { return arithmetic_; }
  /// How many threads may compute, the caller's included.
  int threads() const { return threads_; }

  /// Returns the next job, for the caller to fill in. Only the launch's own thread may call this
  /// function and those below.
  Job& prepare();
  /// Returns the job's ticket. Tickets count from 1.
  uint64_t submit();
  /// Returns when the job with this ticket and all earlier jobs are done. The caller runs jobs
  /// while it waits.
  void await(uint64_t ticket);
  void awaitAll() { await(submitted_.load(std::memory_order_relaxed)); }
  /// Calls `task` with each number below `parts`, side by side, and returns when all the calls
  /// have. The task must not throw.
  void inParts(int parts, const std::function<void(int)>& task);

 private:
  static constexpr size_t kJobs = 64;

  /// Runs one job, and returns false if there was none. `scratch` is the calling thread's own.
  bool runOne(float* scratch);
  void startWorkers();
  void work(float* scratch);
  float* newScratch();

  MxuArithmetic arithmetic_;
  int threads_;
  std::array<std::unique_ptr<Job>, kJobs> jobs_;
  std::vector<hwy::AlignedFreeUniquePtr<float[]>> scratch_;
  std::vector<std::thread> workers_;
  alignas(64) uint64_t finished_ = 0;
  alignas(64) std::atomic<uint64_t> submitted_ = 0;
  alignas(64) std::atomic<uint64_t> claimed_ = 0;
  alignas(64) std::atomic<bool> stopping_ = false;
  /// These wake the workers that are resting when the queue stops.
  std::mutex resting_;
  std::condition_variable stopped_;
};

}  // namespace tpusim::sim
