file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(backend_cpu STATIC ${sources})
target_link_libraries(backend_cpu PUBLIC host kernels Threads::Threads)
