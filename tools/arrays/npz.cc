// NumPy's file of several arrays: a zip archive of `.npy` files.
#include <zip.h>

#include <deque>
#include <memory>

#include "isa/limits.h"
#include "tools/arrays/stored_array.h"

namespace tpusim::arrays {
namespace {

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;
using Source = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;

/// An archive over `source`, which stays usable after the archive is closed. Null if it is no zip.
Archive open(const Source& source, int flags) {
  Archive archive(zip_open_from_source(source.get(), flags, nullptr), &zip_discard);
  if (archive) zip_source_keep(source.get());
  return archive;
}

/// Appends what `read(buffer, size)` gives until it ends. Returns false if it fails, or gives
/// more than `most`.
bool drain(std::string& contents, size_t most, auto&& read) {
  constexpr size_t kChunk = 1 << 16;
  for (zip_int64_t count = 1; count > 0;) {
    const size_t size = contents.size();
    contents.resize(size + kChunk);
    count = read(&contents[size], kChunk);
    if (count < 0 || size + count > most) return false;
    contents.resize(size + count);
  }
  return true;
}

}  // namespace

std::vector<StoredArray> parseNpz(std::string_view contents, const std::string& path) {
  const Source source(zip_source_buffer_create(contents.data(), contents.size(), 0, nullptr),
                      &zip_source_free);
  const Archive archive = open(source, ZIP_RDONLY);
  if (!archive) badInput("{} is cut short or damaged: it is no complete zip archive", path);
  std::vector<StoredArray> arrays;
  double unpacked = 0;
  for (zip_int64_t entry = 0; entry < zip_get_num_entries(archive.get(), 0); ++entry) {
    const char* name = zip_get_name(archive.get(), entry, 0);
    StoredArray& array = arrays.emplace_back(StoredArray{.path = path, .name = name ? name : "?"});
    if (array.name.ends_with(".npy")) array.name.resize(array.name.size() - 4);
    const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(
        zip_fopen_index(archive.get(), entry, 0), &zip_fclose);
    zip_stat_t stated{};
    zip_stat_index(archive.get(), entry, 0, &stated);
    unpacked += static_cast<double>(stated.size);
    limits::requireHostMemory(unpacked + static_cast<double>(stated.size), "unpacking " + path);
    std::string npy;
    if (!file || !drain(npy, stated.size, [&](char* buffer, size_t size) {
          return zip_fread(file.get(), buffer, size);
        })) {
      badInput("{} is damaged: {}", array.label(),
               file ? zip_file_strerror(file.get()) : zip_strerror(archive.get()));
    }
    parseNpy(npy, array);
  }
  return arrays;
}

std::string toNpz(const std::vector<std::pair<std::string, const runtime::Array*>>& arrays) {
  if (arrays.empty())
    return std::string("PK\5\6") + std::string(18, '\0');  // libzip writes nothing here.
  const Source source(zip_source_buffer_create(nullptr, 0, 0, nullptr), &zip_source_free);
  Archive archive = open(source, ZIP_TRUNCATE);
  std::deque<std::string> files;
  bool sound = archive != nullptr;
  for (const auto& [name, array] : arrays) {
    if (!sound) break;
    const std::string& npy = files.emplace_back(toNpy(*array));
    const zip_int64_t entry =
        zip_file_add(archive.get(), (name + ".npy").c_str(),
                     zip_source_buffer(archive.get(), npy.data(), npy.size(), 0), 0);
    // With a fixed date, the same values give the same file.
    constexpr zip_uint16_t kFirstOfJanuary1980 = 1 << 5 | 1;
    sound = entry >= 0 && zip_set_file_compression(archive.get(), entry, ZIP_CM_STORE, 0) == 0 &&
            zip_file_set_dostime(archive.get(), entry, 0, kFirstOfJanuary1980, 0) == 0;
  }
  std::string contents;
  if (!sound || zip_close(archive.release()) != 0 || zip_source_open(source.get()) != 0 ||
      !drain(contents, SIZE_MAX, [&](char* buffer, size_t size) {
        return zip_source_read(source.get(), buffer, size);
      })) {
    throw std::bad_alloc();  // All of it happens in memory, so nothing else can go wrong.
  }
  return contents;
}

}  // namespace tpusim::arrays
