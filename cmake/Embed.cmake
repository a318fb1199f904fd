# tpusim_embed(<target> <function> <file>...)
#
# Defines `std::span<const tpusim::EmbeddedFile> <function>()` in the target, over the given files.
function(tpusim_embed target function)
  string(REGEX MATCH "^(.*)::([^:]*)$" _ "${function}")
  set(scope "${CMAKE_MATCH_1}")
  set(name "${CMAKE_MATCH_2}")
  set(arrays "")
  set(rows "")
  foreach(file IN LISTS ARGN)
    get_filename_component(stem "${file}" NAME_WE)
    # ccache does not see through #embed, so the source has to change with the file.
    file(SHA1 "${file}" digest)
    string(APPEND arrays "static_assert(sizeof \"${digest}\" > 0);\n")
    string(APPEND arrays "static const char file_${stem}[] = {\n#embed \"${file}\"\n};\n")
    string(APPEND rows "{\"${stem}\", {file_${stem}, sizeof file_${stem}}},\n")
  endforeach()
  set(source "${CMAKE_CURRENT_BINARY_DIR}/${name}.cc")
  file(CONFIGURE OUTPUT "${source}" @ONLY CONTENT [[
#include "isa/embedded.h"
namespace @scope@ {
@arrays@
std::span<const EmbeddedFile> @name@() {
  static const EmbeddedFile files[] = {@rows@};
  return files;
}
}
]])
  target_sources(${target} PRIVATE "${source}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  set_source_files_properties("${source}" PROPERTIES
    COMPILE_OPTIONS "-Wno-c23-extensions;-Wno-c++11-narrowing")
endfunction()
