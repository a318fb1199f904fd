set(generated "")
function(tablegen_to output source)
  set(includes -I${PROJECT_SOURCE_DIR} -I${LLVM_INCLUDE_DIR})
  set(file ${CMAKE_CURRENT_BINARY_DIR}/${output})
  add_custom_command(OUTPUT ${file}
    COMMAND ${LLVM_TOOLS_BINARY_DIR}/mlir-tblgen ${ARGN} ${includes} --write-if-changed
            ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${file} -d ${file}.d
    DEPENDS ${source} DEPFILE ${file}.d)
  set(generated ${generated} ${file} PARENT_SCOPE)
endfunction()

# Makes <stem>.h.inc and <stem>.cc.inc.
macro(tablegen_pair stem source what)
  tablegen_to(${stem}.h.inc ${source} -gen-${what}-decls ${ARGN})
  tablegen_to(${stem}.cc.inc ${source} -gen-${what}-defs ${ARGN})
endmacro()

file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/dialect)
tablegen_pair(dialect/tpu_dialect dialect/tpu_base.td dialect)
tablegen_pair(dialect/tpu_enums dialect/tpu_base.td enum)
tablegen_pair(dialect/tpu_attrs dialect/tpu_base.td attrdef -attrdefs-dialect=tpu)
tablegen_pair(dialect/tpu_types dialect/tpu_base.td typedef -typedefs-dialect=tpu)
tablegen_pair(dialect/tpu_ops dialect/tpu_ops.td op)
tablegen_pair(dialect/stablehlo_dialect dialect/stablehlo.td dialect)
tablegen_pair(dialect/stablehlo_enums dialect/stablehlo.td enum)
tablegen_pair(dialect/stablehlo_types dialect/stablehlo.td typedef)
tablegen_pair(dialect/stablehlo_attrs dialect/stablehlo.td attrdef)
tablegen_pair(dialect/stablehlo_ops dialect/stablehlo.td op)
tablegen_pair(dialect/sdy_dialect dialect/sdy.td dialect)
tablegen_pair(dialect/sdy_attrs dialect/sdy.td attrdef)
tablegen_pair(dialect/sdy_ops dialect/sdy.td op)
tablegen_to(passes.h.inc passes.td -gen-pass-decls -name Tpu)
add_custom_target(tpusim_tablegen DEPENDS ${generated})

# Scheduling works on isa::Program alone, so it builds without MLIR.
file(GLOB schedule_sources CONFIGURE_DEPENDS schedule/*.cc)
tpusim_library(schedule SOURCES ${schedule_sources} PUBLIC tpusim_isa)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
list(REMOVE_ITEM sources ${schedule_sources})
list(FILTER sources EXCLUDE REGEX "/compiler/(mpmd|tile)/")
tpusim_library(compiler SOURCES ${sources} PUBLIC tpusim_schedule tpusim_mlir)
target_include_directories(tpusim_compiler SYSTEM PUBLIC ${PROJECT_BINARY_DIR})
target_precompile_headers(tpusim_compiler PRIVATE mlir.h)
add_dependencies(tpusim_compiler tpusim_tablegen)
if(TPUSIM_SELF_CONTAINED)
  set_source_files_properties(compile.cc PROPERTIES COMPILE_DEFINITIONS TPUSIM_SELF_CONTAINED)
endif()

add_subdirectory(tile)
add_subdirectory(mpmd)
