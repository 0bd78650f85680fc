cmake_minimum_required(VERSION 3.21)
project(gpujob VERSION 0.1.0 LANGUAGES C)

option(GPUJOB_CUDA "Build the CUDA back end if nvcc is found" ON)
option(GPUJOB_TESTS "Build the tests if Criterion is found" ON)
option(GPUJOB_WERROR "Treat compiler warnings as errors" OFF)
set(GPUJOB_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")

set(CMAKE_C_STANDARD 17)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

include_directories(${PROJECT_SOURCE_DIR})
add_compile_definitions(_GNU_SOURCE GPUJOB_VERSION="${PROJECT_VERSION}")
# A fused multiply-add would give other bits than the CUDA back end does.
add_compile_options(-ffp-contract=off -Wall -Wextra -Wshadow -Wvla -Wstrict-prototypes -Wmissing-prototypes
  -Wno-unused-parameter
  $<$<C_COMPILER_ID:GNU>:-Wno-format-truncation> $<$<BOOL:${GPUJOB_WERROR}>:-Werror>)
if(GPUJOB_SANITIZE)
  add_compile_options(-fsanitize=${GPUJOB_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -O1 -g1)
  add_link_options(-fsanitize=${GPUJOB_SANITIZE})
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(zmq REQUIRED IMPORTED_TARGET libzmq)
pkg_check_modules(jansson REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(systemd REQUIRED IMPORTED_TARGET libsystemd)

set(gpujob_kernel_includes ${PROJECT_SOURCE_DIR})
include(cmake/Cuda.cmake)
include(cmake/Kernels.cmake)

add_subdirectory(kernels)
add_subdirectory(proto)
add_subdirectory(daemon)
add_subdirectory(client/lib)
add_subdirectory(client/formats)
add_subdirectory(client/jungfrau)
add_subdirectory(client/gpuctl)
add_subdirectory(client/examples)
add_subdirectory(client/python)
enable_testing()
add_subdirectory(tests)
include(cmake/Install.cmake)
