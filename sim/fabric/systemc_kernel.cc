#include "sim/fabric/systemc_kernel.h"

// The SystemC library refers to this, though a host that calls `sc_start` itself never runs it.
extern "C" __attribute__((visibility("default"))) int sc_main(int /*argc*/, char* /*argv*/[]) {
  return 1;
}

namespace tpusim::sim {

static std::mutex& systemCMutex() {
  static std::mutex instance;
  return instance;
}

SystemCKernel::SystemCKernel()
    : lock_(systemCMutex()),
      default_(sc_core::sc_get_curr_simcontext()),
      own_(new sc_core::sc_simcontext) {
  sc_core::sc_curr_simcontext = own_;
}

SystemCKernel::~SystemCKernel() {
  // This frees the notifications that the dying modules cancelled, which the context would leak.
  sc_core::sc_pending_activity_at_future_time();
  delete own_;
  sc_core::sc_curr_simcontext = default_;
}

void SystemCKernel::enter() {
  lock_.lock();
  sc_core::sc_curr_simcontext = own_;
}

void SystemCKernel::leave() {
  sc_core::sc_curr_simcontext = default_;
  lock_.unlock();
}

}  // namespace tpusim::sim
