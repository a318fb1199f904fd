#include "isa/files.h"

#include <iconv.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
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

/// Blocks the signals that would end the process, on this thread, for as long as it lives.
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

/// Returns standard output or standard error if the path leads to its file, as /dev/stdout does.
/// Replacing that file would lose the other output that has gone there.
FILE* standardStreamAt(const std::string& path) {
  struct stat named{};
  if (stat(path.c_str(), &named) != 0) return nullptr;
  for (FILE* stream : {stdout, stderr}) {
    struct stat own{};
    if (fstat(fileno(stream), &own) == 0 && own.st_dev == named.st_dev &&
        own.st_ino == named.st_ino)
      return stream;
  }
  return nullptr;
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

/// A file may take only a part of the host's memory, because its reader holds the contents twice,
/// and so does a string while it grows.
std::string readFile(const std::string& path) {
  return readUpTo(path, limits::hostMemory() / 3, "a third of this machine's memory");
}

std::string readText(const std::string& path) {
  return decodeText(readUpTo(path, limits::kTextBytes, "tpusim's limit"), path);
}

std::string decodeText(std::string_view contents, const std::string& path) {
  // `iconv` reads the byte-order mark itself, but must be told whether the text is UTF-16 or
  // UTF-32.
  constexpr std::pair<std::string_view, const char*> kMarks[] = {{{"\xff\xfe\0\0", 4}, "UTF-32"},
                                                                 {{"\0\0\xfe\xff", 4}, "UTF-32"},
                                                                 {"\xff\xfe", "UTF-16"},
                                                                 {"\xfe\xff", "UTF-16"}};
  const auto* mark =
      std::ranges::find_if(kMarks, [&](const auto& it) { return contents.starts_with(it.first); });
  if (mark == std::end(kMarks))
    return std::string(contents.substr(contents.starts_with("\xef\xbb\xbf") ? 3 : 0));

  std::string text(2 * contents.size(), '\0');
  char* in = const_cast<char*>(contents.data());
  char* out = text.data();
  size_t in_left = contents.size();
  size_t out_left = text.size();
  iconv_t converter = iconv_open("UTF-8", mark->second);
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  if (in_left > 0) {
    badInput("{} starts as {}, but byte {} is not valid in that encoding. Save it as UTF-8", path,
             mark->second, contents.size() - in_left);
  }
  text.resize(text.size() - out_left);
  return text;
}

void requireWritable(const std::string& path) {
  std::error_code ignored;
  const fs::path folder = fs::weakly_canonical(fs::absolute(path), ignored).parent_path();
  const fs::file_status old = fs::status(path, ignored);
  if (fs::is_directory(old)) badInput("cannot write {}: it is a folder", path);
  const bool is_in_place = standardStreamAt(path) || (fs::exists(old) && !fs::is_regular_file(old));
  if (!is_in_place && !fs::is_directory(folder, ignored))
    badInput("cannot write {}: its folder does not exist", path);
  if ((fs::exists(old) && access(path.c_str(), W_OK) != 0) ||
      (!is_in_place && access(folder.c_str(), W_OK) != 0))
    badInput("cannot write {}: {}", path, std::strerror(errno));
}

void writeFile(const std::string& path, std::string_view contents) {
  const auto failed = [&] { badInput("cannot write {}: {}", path, std::strerror(errno)); };
  std::error_code ignored;
  if (FILE* stream = standardStreamAt(path)) {
    if (std::fwrite(contents.data(), 1, contents.size(), stream) != contents.size() ||
        std::fflush(stream) != 0)
      failed();
    return;
  }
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
