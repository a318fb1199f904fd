set(generated "")
tablegen_pair(program_dialect ir/program.td dialect)
tablegen_pair(program_enums ir/program.td enum)
tablegen_pair(program_ops ir/program.td op)
tablegen_to(passes.h.inc passes.td -gen-pass-decls -name Program)
add_custom_target(tpusim_program_tablegen DEPENDS ${generated})

tpusim_library(program FOLDER . USES pipeline)
target_precompile_headers(tpusim_program PRIVATE ir/ir.h)
add_dependencies(tpusim_program tpusim_program_tablegen)
# GCC 12's `stable_sort` calls a function that it has itself deprecated.
target_compile_options(tpusim_program PRIVATE -Wno-deprecated-declarations)
