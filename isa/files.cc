#include "isa/files.h"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <memory>

#include "isa/error.h"

namespace tpusim {
namespace {

using File = std::unique_ptr<FILE, int (*)(FILE*)>;

bool writeAll(const std::string& path, std::string_view contents) {
  const File file(std::fopen(path.c_str(), "wb"), &std::fclose);
  return file && std::fwrite(contents.data(), 1, contents.size(), file.get()) == contents.size() &&
         std::fflush(file.get()) == 0;
}

}  // namespace

std::string readFile(const std::string& path) {
  const File file(std::fopen(path.c_str(), "rb"), &std::fclose);
  std::string contents;
  std::array<char, 1 << 16> chunk{};
  while (file && !std::feof(file.get()) && !std::ferror(file.get())) {
    contents.append(chunk.data(), std::fread(chunk.data(), 1, chunk.size(), file.get()));
  }
  if (!file || std::ferror(file.get())) badInput("cannot read {}: {}", path, std::strerror(errno));
  return contents;
}

void writeFile(const std::string& path, std::string_view contents) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  // A pipe or a device must be written in place, and a link must stay a link.
  const bool exists = fs::exists(path, ignored);
  const bool in_place = exists && !fs::is_regular_file(path, ignored);
  const std::string target = exists && !in_place ? fs::canonical(path).string() : path;
  const std::string draft = in_place ? path : fmt::format("{}.{}.part", target, getpid());
  if (writeAll(draft, contents) && (in_place || std::rename(draft.c_str(), target.c_str()) == 0)) {
    return;
  }
  const std::string reason = std::strerror(errno);
  if (!in_place) fs::remove(draft, ignored);
  badInput("cannot write {}: {}", path, reason);
}

}  // namespace tpusim
