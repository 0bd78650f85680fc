add_library(backends STATIC cpu/cpu.c cpu/copy.c cpu/host.c cpu/team.c cuda/absent.c)
target_link_libraries(backends PUBLIC kernels Threads::Threads)
