# Fails if a library includes a header of one that it does not use. Libraries.cmake runs it.
cmake_minimum_required(VERSION 3.25)
include(${CHECK}.cmake)

foreach(file IN LISTS own)
  file(STRINGS ${file} lines REGEX "^#include \".*\\.h\"")
  foreach(line IN LISTS lines)
    string(REGEX REPLACE "^#include \"([^\"]*)\".*" "\\1" header "${line}")
    if(EXISTS ${CMAKE_SOURCE_DIR}/${header} AND NOT header IN_LIST visible)
      message(FATAL_ERROR "${file} includes ${header}, which is in no library that ${LIBRARY} uses.")
    endif()
  endforeach()
endforeach()
file(TOUCH ${CHECK})
