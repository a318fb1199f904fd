#include "sim/run.h"

#include <cfenv>
#include <exception>
#include <mutex>
#include <queue>
#include <set>

#include "sim/backlog.h"
#include "sim/core/team.h"
#include "sim/fabric/fabric.h"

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
    // This frees the notifications that the dying modules cancelled, which the context would leak.
    sc_core::sc_pending_activity_at_future_time();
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

/// The caller may round otherwise, or flush subnormals as XLA's threads do. Threads that are
/// started meanwhile inherit the default too.
class DefaultFloats {
 public:
  DefaultFloats() {
    std::fegetenv(&callers_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloats(const DefaultFloats&) = delete;
  DefaultFloats& operator=(const DefaultFloats&) = delete;
  ~DefaultFloats() { std::fesetenv(&callers_); }

 private:
  std::fenv_t callers_;
};

/// Those that the run needs an engine for. Throws if a task names one that the topology lacks.
std::set<int> chipsOf(std::span<const Task> tasks, const isa::Topology& topology,
                      const Backlog& backlog) {
  std::set<int> chips;
  for (const Task& task : tasks) {
    if (const auto* copy = std::get_if<Copy>(&task.work)) {
      chips.insert({copy->source, copy->target});
      continue;
    }
    const auto& launch = std::get<Launch>(task.work);
    std::set<int> own;
    for (const Device& device : launch.devices) own.insert(device.chip);
    if (own.empty() || own.size() != launch.devices.size())
      badInput("kernel '{}' needs a chip of its own for each device", launch.program->name);
    chips.merge(own);
  }
  for (const int chip : {*chips.begin(), *chips.rbegin()}) {
    if (chip >= 0 && chip < topology.chips()) continue;
    badInput("there is no chip {}: the topology {} has only {} chips", chip, topology.str(),
             topology.chips());
  }
  for (const Message& message : backlog.messages())
    chips.insert({message.transfer.from.chip, message.transfer.to.chip});
  return chips;
}

/// Starts each task once it may, and joins the cores to the fabric. A core runs ahead of SystemC's
/// clock until it has to wait, and goes on when one of its semaphores rises. Every process is a
/// method, so none needs a stack of its own.
class Machine : public sc_core::sc_module {
 public:
  SC_HAS_PROCESS(Machine);
  Machine(const sc_core::sc_module_name& name, std::span<const Task> tasks,
          const std::set<int>& chips, const isa::Generation& chip, const isa::Topology& topology,
          const LaunchOptions& options, Backlog& backlog)
      : sc_module(name),
        tasks_(tasks),
        chip_(chip),
        topology_(topology),
        options_(options),
        backlog_(backlog),
        timings_(chip, options.timing_cache_bundles),
        fabric_("fabric", chips, chip,
                {.sent = [this](Message& message) { raise(message, message.on_sent); },
                 .landed = [this](Message& message) { land(message); }}),
        states_(tasks.size()),
        spans_(tasks.size()),
        tenants_(*chips.rbegin() + 1) {
    linkTasks();
    SC_METHOD(step);
    sensitive << next_;
  }

  /// Call once SystemC has stopped.
  std::vector<Span> finish() {
    if (failure_) std::rethrow_exception(failure_);
    for (const State& state : states_) {
      if (state.team) state.team->reportDeadlock();
    }
    if (ended_ < tasks_.size()) badInput("the tasks of the run wait for one another in a circle");
    backlog_.suspend(fabric_.suspend());
    return std::move(spans_);
  }

 private:
  struct State {
    size_t awaited = 0;
    std::vector<size_t> followers;
    std::unique_ptr<Team> team;
  };
  /// The launch that a chip is running, and the chip's position in it.
  struct Tenant {
    size_t task = SIZE_MAX;
    size_t device = 0;
  };
  using Turn = std::pair<int64_t, CoreId>;

  void linkTasks() {
    std::map<int, size_t> last_launch;
    for (size_t task = 0; task < tasks_.size(); ++task) {
      std::set<size_t> awaited(tasks_[task].after.begin(), tasks_[task].after.end());
      if (const auto* launch = std::get_if<Launch>(&tasks_[task].work)) {
        for (const Device& device : launch->devices) {
          const auto [last, is_first] = last_launch.try_emplace(device.chip, task);
          if (!is_first) awaited.insert(std::exchange(last->second, task));
        }
      }
      for (const size_t earlier : awaited) states_.at(earlier).followers.push_back(task);
      states_[task].awaited = awaited.size();
      if (awaited.empty()) ready_.insert(task);
    }
  }

  Listener& listenerOf(size_t task) {
    return tasks_[task].listener ? *tasks_[task].listener : nobody_;
  }

  void send(size_t task, Message message) {
    message.listener = &listenerOf(task);
    message.task = task;
    fabric_.send(std::move(message));
  }

  void wake(CoreId core, int64_t cycle) {
    agenda_.emplace(cycle, core);
    notifyAt(next_, cycle);
  }

  void raise(const Message& message, std::optional<Flag>& pending) {
    const std::optional<Flag> flag = std::exchange(pending, std::nullopt);
    if (!flag) return;
    if (flag->count && message.task) {
      *flag->count += flag->amount;
      states_[*message.task].team->raised();
    } else {
      backlog_.semaphore(flag->handle, flag->owner).count += flag->amount;
    }
    wake(flag->owner, currentCycle());
  }

  void land(Message& message) {
    raise(message, message.on_landed);
    if (!message.task || !std::holds_alternative<Copy>(tasks_[*message.task].work)) return;
    landed_.insert(*message.task);
    notifyAt(next_, currentCycle());
  }

  void begin(size_t task, int64_t now) {
    spans_[task].start = now;
    if (const auto* copy = std::get_if<Copy>(&tasks_[task].work)) {
      return send(task, {.transfer = {.from = {copy->source},
                                      .to = {copy->target},
                                      .reads_hbm = true,
                                      .writes_hbm = true,
                                      .bytes = copy->bytes,
                                      .route = topology_.route(copy->source, copy->target),
                                      .start = now}});
    }
    const auto& launch = std::get<Launch>(tasks_[task].work);
    states_[task].team = std::make_unique<Team>(
        launch,
        Surroundings{chip_, topology_, options_, listenerOf(task), timings_, backlog_,
                     [this, task](Message message) { send(task, std::move(message)); }, now});
    for (size_t position = 0; position < launch.devices.size(); ++position) {
      const int chip = launch.devices[position].chip;
      tenants_[chip] = {task, position};
      for (int core = 0; core < launch.program->cores; ++core)
        agenda_.emplace(now, CoreId{chip, core});
    }
  }

  void end(size_t task, int64_t now) {
    State& state = states_[task];
    if (state.team) state.team->finish();
    state.team.reset();
    spans_[task].end = now;
    ++ended_;
    if (tasks_[task].ended) tasks_[task].ended();
    if (options_.poll && tasks_.size() > 1) options_.poll();
    for (const size_t follower : state.followers) {
      if (--states_[follower].awaited == 0) ready_.insert(follower);
    }
  }

  void resume(CoreId core, int64_t now) {
    const Tenant tenant = tenants_[core.chip];
    if (tenant.task == SIZE_MAX || !states_[tenant.task].team) return;
    Team& team = *states_[tenant.task].team;
    const std::optional<int64_t> until = team.run(tenant.device, core.core, now);
    if (team.isOver(now)) {
      end(tenant.task, now);
    } else if (until) {
      agenda_.emplace(*until, core);
    }
  }

  void work(int64_t now) {
    if (!std::exchange(has_begun_, true)) {
      for (Message message : backlog_.messages()) {
        message.listener = &nobody_;
        fabric_.resume(std::move(message));
      }
    }
    while (true) {
      if (!landed_.empty()) {
        end(landed_.extract(landed_.begin()).value(), now);
      } else if (!ready_.empty()) {
        begin(ready_.extract(ready_.begin()).value(), now);
      } else if (!agenda_.empty() && agenda_.top().first <= now) {
        const CoreId core = agenda_.top().second;
        agenda_.pop();
        resume(core, now);
      } else {
        break;
      }
    }
    if (!agenda_.empty()) notifyAt(next_, agenda_.top().first);
  }

  void step() {
    try {
      if (!failure_) work(currentCycle());
    } catch (...) {
      failure_ = std::current_exception();  // SystemC would turn it into a report of its own.
    }
    if (failure_ || ended_ == tasks_.size()) sc_core::sc_pause();
  }

  std::span<const Task> tasks_;
  const isa::Generation& chip_;
  const isa::Topology& topology_;
  const LaunchOptions& options_;
  Backlog& backlog_;
  Listener nobody_;
  TimingCache timings_;
  Fabric fabric_;

  std::vector<State> states_;
  std::vector<Span> spans_;
  /// By chip.
  std::vector<Tenant> tenants_;
  // In these, ties break by position in the list, and by time, chip and core.
  std::set<size_t> ready_;
  std::set<size_t> landed_;
  std::priority_queue<Turn, std::vector<Turn>, std::greater<>> agenda_;
  size_t ended_ = 0;
  bool has_begun_ = false;
  std::exception_ptr failure_;
  sc_core::sc_event next_;
};

}  // namespace

std::vector<Span> run(std::span<const Task> tasks, const isa::Generation& chip,
                      const isa::Topology& topology, const LaunchOptions& options,
                      Backlog* backlog) {
  if (tasks.empty()) return {};
  Backlog own;
  Backlog& used = backlog ? *backlog : own;
  const std::set<int> chips = chipsOf(tasks, topology, used);
  const DefaultFloats floats;
  const SystemCKernel kernel;
  Machine machine("machine", tasks, chips, chip, topology, options, used);
  sc_core::sc_start();
  std::vector<Span> spans = machine.finish();
  own.requireEmpty();
  return spans;
}

}  // namespace tpusim::sim
