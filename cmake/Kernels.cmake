set(gpujob_isas baseline)
set(gpujob_flags_avx2 -mavx2)
set(gpujob_flags_avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mprefer-vector-width=512)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND gpujob_isas avx2 avx512)
endif()

# Compiles the sources once per instruction set, with KERNEL_ISA naming it, and links them all into TARGET.
function(gpujob_per_isa target name)
  foreach(isa ${gpujob_isas})
    add_library(${name}_${isa} OBJECT ${ARGN})
    target_compile_definitions(${name}_${isa} PRIVATE KERNEL_ISA=${isa})
    target_compile_options(${name}_${isa} PRIVATE $<IF:$<BOOL:${GPUJOB_SANITIZE}>,-DKERNEL_SANITIZED,-O3>
      -fno-math-errno -fno-trapping-math ${gpujob_flags_${isa}})
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:${name}_${isa}>)
  endforeach()
endfunction()

# Adds the kernel family in folder NAME: manifest.c, cuda.cu, and cpu.c or else the files in cpu/.
function(gpujob_kernel_family name)
  file(GLOB cpu_sources CONFIGURE_DEPENDS ${name}/cpu.c ${name}/cpu/*.c)
  target_sources(kernels PRIVATE ${name}/manifest.c)
  gpujob_per_isa(kernels kernels_${name} ${cpu_sources})
  if(GPUJOB_HAVE_CUDA)
    gpujob_cuda_image(kernels ${name}_cuda_image ${name}/cuda.cu)
  endif()
endfunction()
