#include "sim/launch.h"

#include <systemc>

#include <exception>
#include <mutex>

#include "sim/core/core.h"
#include "sim/fabric/dma_engine.h"
#include "sim/fabric/ticks.h"

// The SystemC library refers to this, though a host that calls `sc_start` itself never runs it.
extern "C" __attribute__((visibility("default"))) int sc_main(int /*argc*/, char* /*argv*/[]) {
  return 1;
}

namespace tpusim::sim {
namespace {

/// A fresh SystemC kernel, which is the only way to elaborate twice in a process. SystemC keeps its
/// state in globals, so a lock lets one exist at a time. Modules must die before it does.
class SystemCKernel {
 public:
  SystemCKernel() : lock_(mutex()), first_(sc_core::sc_get_curr_simcontext()) {
    sc_core::sc_curr_simcontext = new sc_core::sc_simcontext;
  }
  SystemCKernel(const SystemCKernel&) = delete;
  SystemCKernel& operator=(const SystemCKernel&) = delete;
  ~SystemCKernel() {
    delete sc_core::sc_curr_simcontext;
    sc_core::sc_curr_simcontext = first_;  // SystemC's own globals need it at exit.
  }

 private:
  static std::mutex& mutex() {
    static std::mutex instance;
    return instance;
  }

  std::scoped_lock<std::mutex> lock_;
  sc_core::sc_simcontext* first_;
};

/// Joins a core to its DMA engine. The core runs ahead of SystemC's clock until it has to wait, and
/// goes on when a copy lands. Every process is a method, so none needs a stack of its own.
class Chip : public sc_core::sc_module {
 public:
  SC_HAS_PROCESS(Chip);
  Chip(const sc_core::sc_module_name& name, const isa::Program& program,
       const isa::Generation& generation, const LaunchArrays& arrays, const LaunchOptions& options,
       Listener& listener)
      : sc_module(name),
        dma_("dma", generation, listener,
             [this](const DmaRequest& request) {
               core_.complete(request);
               wake_.notify();
             }),
        core_(program, generation, arrays, options, listener,
              [this](const DmaRequest& request) { dma_.start(request); }) {
    SC_METHOD(resume);
    sensitive << wake_;
  }

  /// Call once SystemC has nothing left to do.
  int64_t finish() {
    if (failure_) std::rethrow_exception(failure_);
    return core_.finish();
  }

 private:
  void resume() {
    if (failure_) return;
    try {
      const int64_t now = cyclesOf(sc_core::sc_time_stamp());
      if (const auto until = core_.run(now)) wake_.notify(timeOf(*until - now));
    } catch (...) {
      failure_ = std::current_exception();  // SystemC would turn it into a report of its own.
    }
  }

  sc_core::sc_event wake_;
  DmaEngine dma_;
  Core core_;
  std::exception_ptr failure_;
};

}  // namespace

MxuNumerics mxuNumericsNamed(std::string_view name) {
  if (name != "fast" && name != "exact")
    badInput("the MXU's numerics must be fast or exact, not '{}'", name);
  return name == "fast" ? MxuNumerics::kFast : MxuNumerics::kExact;
}

int64_t launch(const isa::Program& program, const isa::Generation& chip, const LaunchArrays& arrays,
               const LaunchOptions& options, Listener& listener) {
  const SystemCKernel kernel;
  Chip model("chip", program, chip, arrays, options, listener);
  sc_core::sc_start();
  return model.finish();
}

}  // namespace tpusim::sim
