#include "isa/limits.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "isa/error.h"

namespace tpusim::limits {

int64_t hostMemory() {
  static const int64_t bytes = [] {
    const int64_t physical = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
    int64_t allowed = 0;  // The file says "max" if there is no limit.
    std::ifstream("/sys/fs/cgroup/memory.max") >> allowed;
    return allowed > 0 ? std::min(allowed, physical) : physical;
  }();
  return bytes;
}

void requireHostMemory(double bytes, std::string_view what) {
  const auto available = static_cast<double>(hostMemory());
  if (bytes <= available) return;
  throw Error({.kind = ErrorKind::kUnsupported,
               .message = fmt::format(
                   "{} would take {:.1f} GiB, and this machine has {:.1f} GiB of memory.", what,
                   bytes / 0x1p30, available / 0x1p30),
               .remedy = "Timing alone, with --timing-only or tpusim.estimate, needs no arrays."});
}

}  // namespace tpusim::limits
