#pragma once

#include <cstddef>
#include <functional>

namespace tpusim::runtime {

/// Runs `count` jobs on all the host's cores. A job should call `poll` regularly, which throws once
/// the work has been cancelled. Several times a second, the calling thread calls `watch` with the
/// number of finished jobs. An exception from a job or from `watch` is rethrown here. If several
/// jobs fail, the first job's exception is the one rethrown.
void inParallel(size_t count,
                const std::function<void(size_t job, const std::function<void()>& poll)>& work,
                const std::function<void(size_t done)>& watch);

}  // namespace tpusim::runtime
