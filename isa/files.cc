#include "isa/files.h"

#include <unistd.h>
#include <boost/locale/encoding_utf.hpp>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <memory>

#include "isa/error.h"
#include "isa/limits.h"

namespace tpusim {
namespace {

namespace fs = std::filesystem;

using File = std::unique_ptr<FILE, int (*)(FILE*)>;

/// Puts off the signals that would end the process, as far as they come to this thread.
class Uninterrupted {
 public:
  Uninterrupted() {
    sigset_t signals;
    sigemptyset(&signals);
    for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGXFSZ}) sigaddset(&signals, signal);
    pthread_sigmask(SIG_BLOCK, &signals, &before_);
  }
  Uninterrupted(const Uninterrupted&) = delete;
  Uninterrupted& operator=(const Uninterrupted&) = delete;
  ~Uninterrupted() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_;
};

bool writeAll(const std::string& path, std::string_view contents) {
  File file(std::fopen(path.c_str(), "wb"), &std::fclose);
  return file && std::fwrite(contents.data(), 1, contents.size(), file.get()) == contents.size() &&
         std::fclose(file.release()) == 0;
}

std::string readUpTo(const std::string& path, int64_t limit, std::string_view what_limit) {
  const auto requireRoom = [&](uintmax_t size) {
    if (std::cmp_greater(size, limit))
      badInput("{} is larger than {} MiB, which is {}", path, limit >> 20, what_limit);
  };
  std::error_code is_stream;
  const uintmax_t size = fs::file_size(path, is_stream);
  std::string contents;
  if (!is_stream) {
    requireRoom(size);
    contents.reserve(size);
  }
  const File file(std::fopen(path.c_str(), "rb"), &std::fclose);
  std::array<char, 1 << 16> chunk{};
  while (file && !std::feof(file.get()) && !std::ferror(file.get())) {
    contents.append(chunk.data(), std::fread(chunk.data(), 1, chunk.size(), file.get()));
    requireRoom(contents.size());
  }
  if (!file || std::ferror(file.get())) badInput("cannot read {}: {}", path, std::strerror(errno));
  return contents;
}

}  // namespace

/// Whoever reads the file then holds its contents twice, and a string that grows does so anyway.
std::string readFile(const std::string& path) {
  return readUpTo(path, limits::hostMemory() / 3, "a third of this machine's memory");
}

std::string readText(const std::string& path) {
  return decodeText(readUpTo(path, limits::kTextBytes, "tpusim's limit"));
}

std::string decodeText(std::string_view contents) {
  if (contents.starts_with("\xef\xbb\xbf")) return std::string(contents.substr(3));
  const bool is_big_endian = contents.starts_with("\xfe\xff");
  if (!is_big_endian && !contents.starts_with("\xff\xfe")) return std::string(contents);
  std::u16string units;
  for (size_t at = 2; at + 1 < contents.size(); at += 2) {
    const auto byte = [&](bool second) { return static_cast<uint8_t>(contents[at + second]); };
    units += static_cast<char16_t>(byte(!is_big_endian) << 8 | byte(is_big_endian));
  }
  return boost::locale::conv::utf_to_utf<char>(units);
}

void writeFile(const std::string& path, std::string_view contents) {
  const auto failed = [&] { badInput("cannot write {}: {}", path, std::strerror(errno)); };
  std::error_code ignored;
  // A pipe or a device must be written in place, and a link must stay a link.
  const fs::file_status old = fs::status(path, ignored);
  if (fs::exists(old) && !fs::is_regular_file(old)) {
    if (!writeAll(path, contents)) failed();
    return;
  }
  if (fs::exists(old) && access(path.c_str(), W_OK) != 0) failed();
  const fs::path target = fs::exists(old) ? fs::canonical(path, ignored) : fs::path(path);
  static std::atomic<int> drafts = 0;
  const fs::path draft = target.parent_path() / fmt::format(".tpusim-{}-{}", getpid(), ++drafts);
  const Uninterrupted guard;
  if (writeAll(draft, contents)) {
    if (fs::exists(old)) fs::permissions(draft, old.permissions(), ignored);
    if (std::rename(draft.c_str(), target.c_str()) == 0) return;
  }
  const int reason = errno;
  fs::remove(draft, ignored);
  errno = reason;
  failed();
}

}  // namespace tpusim
