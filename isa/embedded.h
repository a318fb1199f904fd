#pragma once

#include <span>
#include <string_view>

namespace tpusim {

/// A file that the build compiled into the binary; see cmake/Embed.cmake.
struct EmbeddedFile {
  std::string_view name;  ///< Without its folder and extension.
  std::string_view contents;
};

}  // namespace tpusim
