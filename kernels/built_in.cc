#include "kernels/built_in.h"

#include "isa/embedded.h"

namespace tpusim::kernels {

/// Defined by the build.
std::span<const EmbeddedFile> loweredFiles();
std::span<const EmbeddedFile> pythonFiles();

std::optional<std::string_view> builtIn(std::string_view name) {
  for (const EmbeddedFile& file : loweredFiles()) {
    if (file.name == name) return file.contents;
  }
  return std::nullopt;
}

std::optional<std::string_view> builtInSource(std::string_view path) {
  for (const EmbeddedFile& file : pythonFiles()) {
    if (path == "kernels/" + std::string(file.name) + ".py") return file.contents;
  }
  return std::nullopt;
}

std::string builtInNames() {
  std::string names;
  for (const EmbeddedFile& file : loweredFiles())
    names.append(names.empty() ? "" : ", ").append(file.name);
  return names;
}

}  // namespace tpusim::kernels
