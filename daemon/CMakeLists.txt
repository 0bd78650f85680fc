add_subdirectory(backend)

file(GLOB sources CONFIGURE_DEPENDS *.c supervisor/*.c worker/*.c)
add_executable(gpujobd ${sources})
target_link_libraries(gpujobd PRIVATE proto backends kernels PkgConfig::zmq PkgConfig::systemd Threads::Threads)
if(CMAKE_C_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  # GCC's own `rep movs` takes longer to copy a task than a small job takes to run.
  target_compile_options(gpujobd PRIVATE -mstringop-strategy=libcall)
endif()
