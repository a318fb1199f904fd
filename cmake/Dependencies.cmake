# Finds the system libraries. packages.txt lists the Debian packages that provide them.
macro(tpusim_find name)
  find_package(${name} ${ARGN} QUIET)
  if(NOT ${name}_FOUND)
    message(FATAL_ERROR "${name} is missing. On Debian 12, `make packages` installs it.")
  endif()
endmacro()

list(APPEND CMAKE_PREFIX_PATH /usr/lib/llvm-22)
tpusim_find(MLIR CONFIG)
tpusim_find(Boost 1.81 CONFIG COMPONENTS json program_options)
tpusim_find(fmt CONFIG)
tpusim_find(hwy CONFIG)
tpusim_find(tomlplusplus CONFIG)
tpusim_find(ZLIB)
tpusim_find(PkgConfig)
pkg_check_modules(SystemC REQUIRED IMPORTED_TARGET systemc)
pkg_check_modules(Zip REQUIRED IMPORTED_TARGET libzip)

# The shared MLIR: links take a second, and a pass plugin shares it with the tool that loads it.
add_library(tpusim_mlir INTERFACE)
target_include_directories(tpusim_mlir SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
target_link_libraries(tpusim_mlir INTERFACE MLIR LLVM)
