#include "runtime/parallel.h"

#include <atomic>
#include <future>
#include <memory>
#include <vector>

#include "isa/error.h"

namespace tpusim::runtime {

void inParallel(size_t count, const std::function<void(size_t, const std::function<void()>&)>& work,
                const std::function<void(size_t)>& watch) {
  constexpr std::chrono::milliseconds kBetweenReports(100);
  // The flag is shared, because an object that a job creates may keep `poll` after this function
  // returns.
  const auto is_given_up = std::make_shared<std::atomic<bool>>(false);
  const std::function<void()> poll = [is_given_up] {
    if (*is_given_up) fail(ErrorKind::kFault, "the work was interrupted");
  };
  std::atomic<size_t> next = 0;
  std::atomic<size_t> done = 0;
  std::vector<std::exception_ptr> errors(count);
  const auto takeJobs = [&] {
    for (size_t job = next++; job < count; job = next++, ++done) {
      try {
        work(job, poll);
      } catch (...) {
        errors[job] = std::current_exception();
        next = count;
      }
    }
  };
  std::vector<std::future<void>> workers;
  while (workers.size() <
         std::min<size_t>(count, std::max(std::thread::hardware_concurrency(), 1U)))
    workers.push_back(std::async(std::launch::async, takeJobs));
  try {
    for (const std::future<void>& worker : workers) {
      while (worker.wait_for(kBetweenReports) != std::future_status::ready) watch(done);
    }
  } catch (...) {
    next = count;
    *is_given_up = true;
    throw;  // Each future waits for its thread.
  }
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

}  // namespace tpusim::runtime
