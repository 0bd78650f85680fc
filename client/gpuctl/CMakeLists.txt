# What gpuctl shares with the benchmarks and the tests.
add_library(gpuctl_support STATIC support/private_daemon.c support/program.c support/simulator.c)
target_link_libraries(gpuctl_support PUBLIC formats)
set_source_files_properties(support/simulator.c PROPERTIES COMPILE_OPTIONS -O3)
