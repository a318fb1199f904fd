// Computes the MXU's products on worker threads. A product depends only on its operands, so its
// bits do not depend on which thread computes it, or when. A program pops a result many cycles
// after it issued the multiply, which gives the workers time.
#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "isa/generation.h"
#include "sim/simd/simd.h"
#include "sim/state/vreg_pool.h"

namespace tpusim::sim {

class ProductQueue {
 public:
  static constexpr int kMostSublanes = 16;
  /// Rows in a vreg of 2-bit elements.
  static constexpr int kMostRows = 16 * kMostSublanes;

  /// One multiply instruction, or one push of weights. A multiply is a product for each 128 columns
  /// of the MXU. As much work as possible is left to the worker, because the core's own thread is
  /// the bottleneck of a launch.
  struct Job {
    /// Makes `operand` point to a copy of itself.
    void keepOperand(size_t words);

    alignas(64)
        std::array<std::array<uint32_t, size_t{kMostSublanes} * isa::TensorCore::kLanes>, 2> kept;
    /// A vreg for each 128 columns. The second may be null.
    std::array<const uint32_t*, 2> operand;
    isa::Format format;
    /// If set, the job is not a product. The worker only calls this function with 1; see
    /// `inHalves`.
    const std::function<void(int)>* task;
    /// Set for a push: where the weights go. The fields below are then unused.
    std::optional<simd::Panels> weights;
    const float* panels;
    /// For each 128 columns, how many rows of the weights take part.
    std::array<int, 2> depths;
    /// Whether each 128 columns have a vreg of the operand to themselves.
    bool is_split;
    const isa::Summation* summation;  ///< The chip's own summation, or null for the fast one.
    /// The result vregs, in row-major order.
    std::array<Vreg, 2 * kMostRows / kMostSublanes> results;
    alignas(64) std::atomic<bool> done;
  };

  ProductQueue(const isa::Generation& chip, const LaunchOptions& options);
  ProductQueue(const ProductQueue&) = delete;
  ProductQueue& operator=(const ProductQueue&) = delete;
  ~ProductQueue();

  /// Returns the next job, for the caller to fill in. Only one thread may call this function and
  /// the next three.
  Job& prepare();
  /// Returns the job's ticket. Tickets count from 1.
  uint64_t submit();
  /// Returns when the job with this ticket and all earlier jobs are done. The caller runs jobs
  /// while it waits.
  void await(uint64_t ticket);
  /// Implements `InHalves` of sim/memory/copy.h with the workers. No product may be in progress.
  void inHalves(const std::function<void(int)>& task);

 private:
  static constexpr size_t kJobs = 64;

  /// Runs one job, and returns false if there was none. `left` is the calling thread's scratch
  /// space for the left operand as floats.
  bool runOne(float* left);
  void compute(const Job& job, float* left) const;
  void startWorkers();
  void work(float* left);
  float* newScratch();

  int side_;
  int sublanes_;
  int threads_;
  int side_by_side_;
  std::array<std::unique_ptr<Job>, kJobs> jobs_;
  std::vector<hwy::AlignedFreeUniquePtr<float[]>> scratch_;
  std::vector<std::thread> workers_;
  alignas(64) uint64_t finished_ = 0;
  alignas(64) std::atomic<uint64_t> submitted_ = 0;
  alignas(64) std::atomic<uint64_t> claimed_ = 0;
  alignas(64) std::atomic<bool> stopping_ = false;
};

}  // namespace tpusim::sim
