// SystemC keeps its state in globals, so only one thread of a process may be in it at a time. Each
// run has a simulation context of its own, and makes that the current one while it has the lock.
#pragma once

#include <systemc>

#include <mutex>

namespace tpusim::sim {

/// Creates a new simulation context, which is the only way to build a second model in one process.
/// The constructor takes the lock. All modules must be destroyed before this object.
class SystemCKernel {
 public:
  SystemCKernel();
  SystemCKernel(const SystemCKernel&) = delete;
  SystemCKernel& operator=(const SystemCKernel&) = delete;
  ~SystemCKernel();

  /// Releases the lock for its lifetime, during which this thread must not use SystemC. A SystemC
  /// process may hold one, because all our processes are methods, which run on the calling thread's
  /// stack.
  class Released {
   public:
    explicit Released(SystemCKernel& kernel) : kernel_(kernel) { kernel_.leave(); }
    Released(const Released&) = delete;
    Released& operator=(const Released&) = delete;
    ~Released() { kernel_.enter(); }

   private:
    SystemCKernel& kernel_;
  };

 private:
  void enter();
  void leave();

  std::unique_lock<std::mutex> lock_;
  /// The context of the process, which SystemC's own globals need at exit.
  sc_core::sc_simcontext* default_;
  sc_core::sc_simcontext* own_;
};

}  // namespace tpusim::sim
