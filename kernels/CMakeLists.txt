add_library(kernels STATIC table.c isa.c)
target_link_libraries(kernels PUBLIC m)

gpujob_kernel_family(memory)
gpujob_kernel_family(jungfrau)
