#include "runtime/rendezvous.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

namespace tpusim::runtime {

constexpr const char* kStopped = "the function was stopped";

Rendezvous::Rendezvous(Session& session, std::vector<int> chips, std::string topology)
    : session_(session),
      chips_(std::move(chips)),
      topology_(std::move(topology)),
      all_devices_(chips_.size()),
      waits_(chips_.size()) {
  std::iota(all_devices_.begin(), all_devices_.end(), 0);
}

void Rendezvous::launch(CallSite site, int device, const std::shared_ptr<const Kernel>& kernel,
                        sim::LaunchArrays arrays) {
  Lock lock(mutex_);
  Meeting& meeting = meetingFor(site, device, all_devices_, kernel);
  const Part& own =
      meeting.arrivals[device] = {{.chip = chips_.at(device), .id = device}, std::move(arrays)};
  if (!meeting.is_joint) {
    run(meeting, device, {own}, lock);
    // Inside a scope the other devices may never arrive, and this launch does not need them.
    if (site.scope != CallSite::kNoScope && faults_.empty() && !is_abandoned_ && !stop_reason_)
      return;
  } else if (meeting.arrivals.size() == meeting.expected.size()) {
    std::vector<Part> parts;
    for (const auto& [id, part] : meeting.arrivals) parts.push_back(part);
    run(meeting, 0, parts, lock);
  }
  awaitEnd(meeting, device, lock);
}

void Rendezvous::checkIn(CallSite site, int device, const std::vector<int>& group) {
  if (group.size() == 1) return;
  Lock lock(mutex_);
  Meeting& meeting = meetingFor(site, device, group, nullptr);
  meeting.arrivals[device] = {};
  awaitEnd(meeting, device, lock);
}

Rendezvous::Meeting& Rendezvous::meetingFor(CallSite site, int device,
                                            const std::vector<int>& group,
                                            const std::shared_ptr<const Kernel>& kernel) {
  History& history = histories_[{site.number, group}];
  const size_t visit = history.visits[device]++;
  if (visit == history.meetings.size()) {
    history.meetings.push_back(&meetings_.emplace_back(
        Meeting{.site = site,
                .expected = group,
                .kernel = kernel,
                .is_joint = !kernel || !session_.allowsSeparateLaunches(*kernel),
                .is_void = !faults_.empty()}));
  }
  return *history.meetings[visit];
}

void Rendezvous::run(Meeting& meeting, int device, const std::vector<Part>& parts, Lock& lock) {
  if (meeting.is_void || is_abandoned_ || stop_reason_) return;
  ++meeting.running;
  lock.unlock();
  try {
    const isa::Topology topology =
        topologyFor(topology_, std::ranges::max(chips_) + 1, meeting.kernel->chip());
    Launch launch =
        session_.launch(meeting.kernel, parts, topology,
                        {.side_by_side = static_cast<int>(chips_.size() / parts.size())});
    lock.lock();
    meeting.launches.emplace(device, std::move(launch));
  } catch (...) {
    if (!lock.owns_lock()) lock.lock();
    faults_.emplace(device, std::current_exception());
  }
  --meeting.running;
}

void Rendezvous::awaitEnd(Meeting& meeting, int device, Lock& lock) {
  const int scope = meeting.site.scope;
  const bool must_stop = !faults_.empty() || is_abandoned_ || stop_reason_;
  meeting.is_over =
      !must_stop && meeting.running == 0 && meeting.arrivals.size() == meeting.expected.size();
  waits_[device].push_back(&meeting);
  if (!must_stop && scope > CallSite::kNoScope && allWait(scope))
    faults_.emplace(0, std::make_exception_ptr(deadlockIn(scope)));
  if (must_stop && scope == CallSite::kUnknownScope && !stop_reason_) stop_reason_ = kStopped;
  stopIfAllWait();
  changed_.notify_all();
  // Another thread may be running the launch on this device's arrays.
  changed_.wait(lock, [&] { return meeting.is_over || (stop_reason_ && meeting.running == 0); });
  std::erase(waits_[device], &meeting);
  if (!meeting.is_over) fail(ErrorKind::kFault, "{}", *stop_reason_);
}

bool Rendezvous::allWait(std::optional<int> scope) const {
  return std::ranges::all_of(waits_, [&](const std::vector<const Meeting*>& waits) {
    return std::ranges::any_of(waits, [&](const Meeting* meeting) {
      return !meeting->is_over && (!scope || meeting->site.scope == *scope);
    });
  });
}

void Rendezvous::stopIfAllWait() {
  if ((!faults_.empty() || is_abandoned_) && !stop_reason_ && allWait(std::nullopt))
    stop_reason_ = kStopped;
}

Error Rendezvous::deadlockIn(int scope) const {
  // A meeting for a launch makes a better message than one for a check-in.
  const Meeting* stuck = nullptr;
  for (const std::vector<const Meeting*>& waits : waits_) {
    for (const Meeting* meeting : waits) {
      if (meeting->is_over || meeting->site.scope != scope) continue;
      if (!stuck || (meeting->kernel && !stuck->kernel)) stuck = meeting;
    }
  }
  std::vector<int> missing = stuck->expected;
  std::erase_if(missing, [&](int device) { return stuck->arrivals.contains(device); });
  if (!stuck->kernel) {
    return Error(
        {.kind = ErrorKind::kFault,
         .message = fmt::format("deadlock: devices {} and the others wait for each other, as only "
                                "some of them reach a collective.",
                                missing),
         .remedy = "Every device of a collective's group has to take the branch that holds it."});
  }
  const isa::Program& program = stuck->kernel->program();
  return Error({.kind = ErrorKind::kFault,
                .message = fmt::format(
                    "deadlock: devices {} never launched kernel '{}', for which the others wait.",
                    missing, program.name),
                .remedy = "Every device of the mesh has to launch a kernel that communicates.",
                .location = program.sites.empty() ? "" : program.locationOf(0)});
}

void Rendezvous::abandon() {
  const Lock lock(mutex_);
  is_abandoned_ = true;
  stopIfAllWait();
  changed_.notify_all();
}

void Rendezvous::stopNow(const std::string& reason) {
  const Lock lock(mutex_);
  if (!stop_reason_) stop_reason_ = reason;
  changed_.notify_all();
}

void Rendezvous::rethrowFault() {
  const Lock lock(mutex_);
  if (!faults_.empty()) std::rethrow_exception(faults_.begin()->second);
}

std::vector<std::pair<int, Launch>> Rendezvous::launches() {
  const Lock lock(mutex_);
  std::vector<std::pair<int, Launch>> all;
  for (Meeting& meeting : meetings_) {
    std::vector<Launch> parts;
    for (auto& [device, launch] : meeting.launches) parts.push_back(std::move(launch));
    meeting.launches.clear();
    if (!parts.empty()) all.emplace_back(meeting.site.number, Launch::joined(parts));
  }
  return all;
}

}  // namespace tpusim::runtime
