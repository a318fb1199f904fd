# What goes in the wheel beside the Python files.
set(wheel COMPONENT wheel EXCLUDE_FROM_ALL)
set(tools run-kernel tpu-opt mx-check)

if(NOT TPUSIM_SELF_CONTAINED)
  install(TARGETS _native _native_mx DESTINATION tpusim ${wheel})
  install(TARGETS ${tools} DESTINATION ${SKBUILD_SCRIPTS_DIR} ${wheel})
  return()
endif()

# Every binary lies in tpusim/, and every library that a bare system lacks in tpusim/_libraries/.
set_target_properties(_native _native_mx ${tools} PROPERTIES
  INSTALL_RPATH $ORIGIN/_libraries INSTALL_RPATH_USE_LINK_PATH OFF)
install(TARGETS _native _native_mx ${tools} DESTINATION tpusim ${wheel})
foreach(tool IN LISTS tools)
  install(PROGRAMS python/launch_tool.py DESTINATION ${SKBUILD_SCRIPTS_DIR} RENAME ${tool} ${wheel})
endforeach()

# A wheel cannot hold links, so each library is copied under the name by which it is loaded. Debian
# keeps the notice of each under the name of its package.
install(CODE [[
  file(GET_RUNTIME_DEPENDENCIES RESOLVED_DEPENDENCIES_VAR libraries
    EXECUTABLES $<TARGET_FILE:run-kernel> $<TARGET_FILE:tpu-opt> $<TARGET_FILE:mx-check>
    MODULES $<TARGET_FILE:_native> $<TARGET_FILE:_native_mx>
    PRE_EXCLUDE_REGEXES "^(ld-linux.*|lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+))\\.so")
  set(folder ${CMAKE_INSTALL_PREFIX}/tpusim/_libraries)
  file(MAKE_DIRECTORY ${folder}/notices)
  set(packages libmlir-22-dev llvm-22-dev)
  foreach(library IN LISTS libraries)
    get_filename_component(name ${library} NAME)
    file(COPY_FILE ${library} ${folder}/${name})
    execute_process(COMMAND dpkg-query --search */${name} OUTPUT_VARIABLE owners ERROR_QUIET)
    string(REGEX REPLACE ":.*" "" owner "${owners}")
    list(APPEND packages ${owner})
  endforeach()
  foreach(package IN LISTS packages)
    file(COPY_FILE /usr/share/doc/${package}/copyright ${folder}/notices/${package} RESULT ignored)
  endforeach()
]] ${wheel})
