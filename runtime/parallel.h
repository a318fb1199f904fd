#pragma once

#include <cstddef>
#include <functional>

namespace tpusim::runtime {

/// Does `count` jobs on all the host's cores. A job should call `poll` now and then, which throws
/// once the work has been given up. Meanwhile the calling thread tells `watch` how many are done,
/// several times a second. What either throws comes out here: the error of the first job, if
/// several fail.
void inParallel(size_t count,
                const std::function<void(size_t job, const std::function<void()>& poll)>& work,
                const std::function<void(size_t done)>& watch);

}  // namespace tpusim::runtime
