# Each is a folder here, whose manifest.c defines NAME_family.
set(families
  memory
  jungfrau
  cms
  brick)

add_library(kernels STATIC table.c isa.c)
target_link_libraries(kernels PUBLIC m)
gpujob_table(kernels built_in_families kernel_family family ${families})

foreach(family ${families})
  file(GLOB_RECURSE cpu_sources CONFIGURE_DEPENDS ${family}/*.c)
  list(FILTER cpu_sources EXCLUDE REGEX "/manifest\\.c$")
  target_sources(kernels PRIVATE ${family}/manifest.c)
  gpujob_per_isa(kernels kernels_${family} ${cpu_sources})
  if(GPUJOB_HAVE_CUDA)
    gpujob_cuda_image(kernels ${family}_cuda_image ${family}/cuda.cu)
  endif()
endforeach()
