// Computes MXU products on other threads. A product is pure, so the bits do not depend on who
// computes it, or when; the schedule pops it long after it was issued, which leaves time to.
#pragma once

#include <hwy/aligned_allocator.h>

#include <array>
#include <atomic>
#include <thread>
#include <vector>

#include "isa/generation.h"
#include "sim/simd/simd.h"

namespace tpusim::sim {

class ProductQueue {
 public:
  /// Rows in a vreg of 2-bit elements on 16 sublanes.
  static constexpr int kMostRows = 256;

  /// One multiply: a product for each 128 columns of the array. It owns what they point to, except
  /// for the weights and the results' words.
  struct Job {
    hwy::AlignedFreeUniquePtr<float[]> left;
    std::array<std::array<uint32_t*, kMostRows>, 2> lines;
    std::array<simd::Product, 2> products;
    int count = 0;
    const isa::Summation* summation = nullptr;  ///< Null for the fast one.
    std::atomic<bool> done = true;
  };

  explicit ProductQueue(int side) : side_(side), jobs_(kJobs) {}
  ProductQueue(const ProductQueue&) = delete;
  ProductQueue& operator=(const ProductQueue&) = delete;
  ~ProductQueue();

  /// The job to fill in. Only one thread may call this and the next two.
  Job& prepare();
  /// Returns the job's ticket. Tickets count from 1.
  uint64_t submit();
  /// Returns once the job with this ticket, and every one before it, is done. Helps meanwhile.
  void await(uint64_t ticket);

 private:
  static constexpr size_t kJobs = 64;

  bool runOne();
  void work();

  int side_;
  std::vector<Job> jobs_;
  uint64_t finished_ = 0;
  alignas(64) std::atomic<uint64_t> submitted_ = 0;
  alignas(64) std::atomic<uint64_t> claimed_ = 0;
  alignas(64) std::atomic<bool> stopping_ = false;
  std::vector<std::thread> workers_;
};

}  // namespace tpusim::sim
