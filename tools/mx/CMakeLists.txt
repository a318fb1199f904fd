tpusim_library(mx_codec SOURCES codec.cc PUBLIC tpusim_isa hwy::hwy)

add_executable(mx-check mx_check.cc)
target_link_libraries(mx-check PRIVATE tpusim_compiler Boost::json Boost::program_options)
