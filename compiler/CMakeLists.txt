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

file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/dialect ${CMAKE_CURRENT_BINARY_DIR}/common)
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
tablegen_to(common/passes.h.inc common/passes.td -gen-pass-decls -name Tpu)
add_custom_target(tpusim_tablegen DEPENDS ${generated})

# These two build without MLIR.
tpusim_library(plan FOLDER plan USES isa)
tpusim_library(schedule FOLDER schedule USES isa)

tpusim_library(dialect FOLDER dialect USES isa PUBLIC tpusim_mlir)
target_include_directories(tpusim_dialect SYSTEM PUBLIC ${PROJECT_BINARY_DIR})
add_dependencies(tpusim_dialect tpusim_tablegen)
tpusim_library(common FOLDER common USES dialect)
target_precompile_headers(tpusim_common PRIVATE common/mlir.h)

function(pass_library name)
  tpusim_library(${name} ${ARGN})
  target_precompile_headers(tpusim_${name} REUSE_FROM tpusim_common)
endfunction()

pass_library(import FOLDER import USES common plan)
pass_library(memory FOLDER memory USES common)
pass_library(grid FOLDER grid USES import memory)
pass_library(subcore FOLDER subcore USES common)
pass_library(legalize FOLDER legalize USES common)
pass_library(layout FOLDER layout USES memory)
pass_library(lower FOLDER lower USES layout)
pass_library(search FOLDER search USES lower schedule)
pass_library(pipeline FOLDER pipeline USES grid subcore legalize search)
pass_library(mx FOLDER mx USES pipeline)
pass_library(advice FOLDER advice USES pipeline)
add_subdirectory(program)

file(GLOB entry_points CONFIGURE_DEPENDS *.cc *.h)
pass_library(compiler FILES ${entry_points} USES advice mx program)
if(TPUSIM_SELF_CONTAINED)
  set_source_files_properties(compile.cc PROPERTIES COMPILE_DEFINITIONS TPUSIM_SELF_CONTAINED)
endif()

add_subdirectory(mpmd)
