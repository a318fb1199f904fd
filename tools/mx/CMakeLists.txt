tpusim_library(mx_codec FILES codec.cc codec.h USES mx sim_simd)

add_executable(mx-check mx_check.cc)
target_link_libraries(mx-check PRIVATE tpusim_compiler Boost::json Boost::program_options)
