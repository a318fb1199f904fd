// SystemC keeps its state in globals, so only one thread of a process may be in it at a time. Each
// run has a simulation context of its own, and makes that the current one while it has the lock.
#pragma once

#include <systemc>

#include <mutex>

namespace tpusim::sim {

/// A fresh context, which is the only way to elaborate twice in a process. It starts with the lock
/// held. Modules must die before it does.
class SystemCKernel {
 public:
  SystemCKernel();
  SystemCKernel(const SystemCKernel&) = delete;
  SystemCKernel& operator=(const SystemCKernel&) = delete;
  ~SystemCKernel();

  /// While it lives, other threads may use SystemC and this one must not. A process can hold one
  /// because all of ours are methods, which run on the thread's own stack.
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
