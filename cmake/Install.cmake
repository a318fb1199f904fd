# `cmake --install`: the tools, the C++ library, and what a pass plugin needs to be built.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

install(TARGETS run-kernel tpu-opt mx-check tpusim)

set(headers ${CMAKE_INSTALL_INCLUDEDIR}/tpusim)
install(FILES tools/library/tpusim.h DESTINATION ${headers})
install(FILES compiler/dialect/tpu.h DESTINATION ${headers}/compiler/dialect)
install(DIRECTORY ${PROJECT_BINARY_DIR}/compiler/dialect DESTINATION ${headers}/compiler
  FILES_MATCHING PATTERN "tpu_*.h.inc")

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/tpusim)
configure_package_config_file(cmake/tpusimConfig.cmake.in tpusimConfig.cmake
  INSTALL_DESTINATION ${package} PATH_VARS headers CMAKE_INSTALL_LIBDIR)
write_basic_package_version_file(tpusimConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/tpusimConfig.cmake ${PROJECT_BINARY_DIR}/tpusimConfigVersion.cmake
  DESTINATION ${package})
