#include "compiler/import/child_process.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <fstream>

#include "isa/error.h"

namespace tpusim::compiler {
namespace {

/// A reply is its bytes and then one of these marks. The mark comes last so that a reply which was
/// cut short has none.
constexpr char kResult = '=';
constexpr char kError = '!';
constexpr std::string_view kEnd = "\nend of reply";

void limit(int resource, rlim_t amount) {
  rlimit limits{};
  getrlimit(resource, &limits);
  limits.rlim_cur = limits.rlim_max = std::min(amount, limits.rlim_max);
  setrlimit(resource, &limits);
}

/// Limits the child's memory and time. The limits are generous for any valid input, where a byte of
/// bytecode becomes a few hundred bytes in memory and in text.
void confine(size_t input_bytes) {
  size_t pages_in_use = 0;
  std::ifstream("/proc/self/statm") >> pages_in_use;
  if (pages_in_use > 0)
    limit(RLIMIT_AS, pages_in_use * getpagesize() + (size_t{1} << 30) + 1000 * input_bytes);
  limit(RLIMIT_CPU, 5 + input_bytes / 100'000);
  limit(RLIMIT_CORE, 0);
  // A crash is expected here, so neither the host's signal handlers nor MLIR's crash report should
  // run.
  for (const int signal : {SIGSEGV, SIGBUS, SIGABRT, SIGILL, SIGFPE, SIGTRAP, SIGXCPU})
    std::signal(signal, SIG_DFL);
  dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
}

[[noreturn]] void serve(int pipe, size_t input_bytes, const std::function<std::string()>& work) {
  confine(input_bytes);
  std::string reply;
  try {
    reply = work() + kResult;
  } catch (const Error& error) {
    reply = error.serialize() + kError;
  } catch (...) {
    _exit(1);
  }
  reply += kEnd;
  for (std::string_view rest = reply; !rest.empty();) {
    const ssize_t written = write(pipe, rest.data(), rest.size());
    if (written < 0 && errno != EINTR) _exit(1);
    rest.remove_prefix(std::max<ssize_t>(written, 0));
  }
  _exit(0);
}

std::string readToEnd(int pipe) {
  std::string text;
  std::array<char, 1 << 16> chunk{};
  while (true) {
    const ssize_t count = read(pipe, chunk.data(), chunk.size());
    if (count == 0 || (count < 0 && errno != EINTR)) return text;
    text.append(chunk.data(), std::max<ssize_t>(count, 0));
  }
}

}  // namespace

std::optional<std::string> inChildProcess(size_t input_bytes,
                                          const std::function<std::string()>& work) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0)
    fail(ErrorKind::kUnsupported, "cannot open a pipe: {}", std::strerror(errno));
  const pid_t child = fork();
  if (child == 0) serve(ends[1], input_bytes, work);
  const int problem = errno;
  close(ends[1]);
  std::string reply = readToEnd(ends[0]);
  close(ends[0]);
  if (child < 0) {
    fail(ErrorKind::kUnsupported, "cannot start the process that reads the file: {}",
         std::strerror(problem));
  }
  while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) continue;

  if (reply.size() <= kEnd.size() || !reply.ends_with(kEnd)) return std::nullopt;
  reply.resize(reply.size() - kEnd.size());
  const char mark = reply.back();
  reply.pop_back();
  if (mark == kResult) return reply;
  throw Error::deserialize(reply);
}

}  // namespace tpusim::compiler
