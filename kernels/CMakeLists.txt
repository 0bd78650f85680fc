add_library(kernels STATIC table.c isa.c)
target_link_libraries(kernels PUBLIC m)

gpujob_kernel_family(memory)
gpujob_kernel_family(jungfrau)
gpujob_kernel_family(cms)
gpujob_per_isa(kernels kernels_cms_cluster cms/cluster_cpu.c)
gpujob_kernel_family(brick)
gpujob_per_isa(kernels kernels_brick_stencils brick/cpu_f32.c brick/cpu_f64.c)
