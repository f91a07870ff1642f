# npu-bridge run bash -c 'cmake -S examples/cpp -B build/cpp && cmake --build build/cpp'
cmake_minimum_required(VERSION 3.10)
project(acl_examples CXX)
set(CMAKE_CXX_STANDARD 11)

if(NOT DEFINED ENV{ASCEND_HOME_PATH})
  message(FATAL_ERROR "Run this under `npu-bridge run`, or source a toolkit's set_env.sh first.")
endif()
include_directories("$ENV{ASCEND_HOME_PATH}/include")
link_directories("$ENV{ASCEND_HOME_PATH}/lib64")
add_compile_options(-Wall -Wextra -pthread)

foreach(name device context stream memory model)
  add_executable(acl_${name} acl_${name}.cpp)
  target_link_libraries(acl_${name} ascendcl -pthread)
endforeach()
