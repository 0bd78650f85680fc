# What gpuctl shares with the Python package, the benchmarks and the tests.
add_library(client_support STATIC private_daemon.c program.c simulator.c)
target_link_libraries(client_support PUBLIC formats)
set_source_files_properties(simulator.c PROPERTIES COMPILE_OPTIONS -O3)
