// Computes MXU products on other threads. A product is pure, so the bits do not depend on who
// computes it, or when; the schedule pops it long after it was issued, which leaves time to.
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

  /// One multiply, which is a product for each 128 columns of the array; or one push of rows. All
  /// that can be is left to whoever takes the job, because the core's own thread bounds a launch.
  struct Job {
    /// Makes `operand` point to a copy of itself.
    void keepOperand(size_t words);

    alignas(64)
        std::array<std::array<uint32_t, size_t{kMostSublanes} * isa::TensorCore::kLanes>, 2> kept;
    /// A vreg for each 128 columns. The second may be null.
    std::array<const uint32_t*, 2> operand;
    isa::Format format;
    /// If set, the job is just to call this with 1.
    const std::function<void(int)>* chore;
    /// Where a push puts its rows. It needs none of the rest.
    std::optional<simd::Panels> weights;
    const float* panels;
    /// For each 128 columns, how many rows of the weights take part.
    std::array<int, 2> depths;
    /// Whether each 128 columns have a vreg of the operand to themselves.
    bool is_split;
    const isa::Summation* summation;  ///< Null for the fast one.
    /// By rows, and within a row of vregs by columns.
    std::array<Vreg, 2 * kMostRows / kMostSublanes> results;
    alignas(64) std::atomic<bool> done;
  };

  ProductQueue(const isa::Generation& chip, const LaunchOptions& options);
  ProductQueue(const ProductQueue&) = delete;
  ProductQueue& operator=(const ProductQueue&) = delete;
  ~ProductQueue();

  /// The job to fill in. Only one thread may call this and the next three.
  Job& prepare();
  /// Returns the job's ticket. Tickets count from 1.
  uint64_t submit();
  /// Returns once the job with this ticket, and every one before it, is done. Helps meanwhile.
  void await(uint64_t ticket);
  /// As `InHalves` in sim/memory/copy.h, for the time in which no product is under way.
  void inHalves(const std::function<void(int)>& chore);

 private:
  static constexpr size_t kJobs = 64;

  /// `left` is the calling thread's room for an operand as floats.
  bool runOne(float* left);
  void compute(const Job& job, float* left) const;
  void startWorkers();
  void work(float* left);
  float* newRoom();

  int side_;
  int sublanes_;
  int threads_;
  int side_by_side_;
  std::array<std::unique_ptr<Job>, kJobs> jobs_;
  std::vector<hwy::AlignedFreeUniquePtr<float[]>> rooms_;
  std::vector<std::thread> workers_;
  alignas(64) uint64_t finished_ = 0;
  alignas(64) std::atomic<uint64_t> submitted_ = 0;
  alignas(64) std::atomic<uint64_t> claimed_ = 0;
  alignas(64) std::atomic<bool> stopping_ = false;
};

}  // namespace tpusim::sim
