# tpusim_library(<name> [FOLDER <folder>] [FILES <file>...] [USES <name>...] [PUBLIC <lib>...] [PRIVATE <lib>...])
#
# Makes the static library tpusim_<name>, of the sources and headers under a folder and of the files
# that are named. Its files may include only its own headers and those of the libraries that it USES,
# directly or not, and the build checks that. A library must be defined before its users, so there can
# be no cycle.
function(tpusim_library name)
  cmake_parse_arguments(ARG "" "FOLDER" "FILES;USES;PUBLIC;PRIVATE" ${ARGN})
  set(target tpusim_${name})
  set(files "")
  if(ARG_FOLDER)
    file(GLOB_RECURSE files CONFIGURE_DEPENDS ${ARG_FOLDER}/*.cc ${ARG_FOLDER}/*.h)
  endif()
  list(APPEND files ${ARG_FILES})
  list(TRANSFORM files PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/ REGEX "^[^/]")

  set(visible "")
  foreach(file IN LISTS files)
    file(RELATIVE_PATH file ${PROJECT_SOURCE_DIR} ${file})
    list(APPEND visible ${file})
  endforeach()
  set(own ${visible})
  list(TRANSFORM ARG_USES PREPEND tpusim_)
  foreach(used IN LISTS ARG_USES)
    get_target_property(theirs ${used} TPUSIM_VISIBLE_FILES)
    list(APPEND visible ${theirs})
  endforeach()
  list(REMOVE_DUPLICATES visible)

  set(check ${CMAKE_CURRENT_BINARY_DIR}/${name}.includes)
  file(CONFIGURE OUTPUT ${check}.cmake CONTENT "set(own @own@)\nset(visible @visible@)\n" @ONLY)
  add_custom_command(OUTPUT ${check}
    COMMAND ${CMAKE_COMMAND} -DLIBRARY=${name} -DCHECK=${check} -P cmake/CheckIncludes.cmake
    DEPENDS ${files} ${check}.cmake
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    COMMENT "Checking what ${target} includes")
  add_custom_target(${target}_includes DEPENDS ${check})

  add_library(${target} STATIC ${files})
  add_dependencies(${target} ${target}_includes)
  set_target_properties(${target} PROPERTIES TPUSIM_VISIBLE_FILES "${visible}")
  target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(${target} PUBLIC ${ARG_USES} ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
endfunction()
