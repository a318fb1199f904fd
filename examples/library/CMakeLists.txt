cmake_minimum_required(VERSION 3.25)
project(example_program CXX)

find_package(tpusim REQUIRED)

add_executable(example main.cc)
target_link_libraries(example PRIVATE tpusim::tpusim)
