add_subdirectory(backend)

file(GLOB sources CONFIGURE_DEPENDS *.c supervisor/*.c worker/*.c)
add_executable(gpujobd ${sources})
target_link_libraries(gpujobd PRIVATE proto backends kernels PkgConfig::zmq PkgConfig::systemd Threads::Threads)
