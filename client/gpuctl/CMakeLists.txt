# In the order of the help. Each is a `const struct command NAME_command` in this folder or below.
set(commands
  status top events metrics trace kick doctor devices
  kernels kernels_load run_kernel bench
  buffer_put buffer_get buffer_dump buffer_ls buffer_rm
  jungfrau_simulate jungfrau_calibrate jungfrau_convert jungfrau_clusters jungfrau_split
  cms_digi
  brick_stencil brick_pack brick_unpack)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(gpuctl_code STATIC ${sources} ${PROJECT_SOURCE_DIR}/proto/shape.c)
target_link_libraries(gpuctl_code PUBLIC jungfrau formats client_support gpujob_static PkgConfig::jansson
  Threads::Threads)

# Loading HDF5 and all that it links takes longer than most commands do. So gpuctl lacks the commands that use it,
# and hands them over to a second program, which has every one.
add_executable(gpuctl-jungfrau)
gpujob_table(gpuctl-jungfrau commands command command ${commands})
list(FILTER commands EXCLUDE REGEX ^jungfrau_)
add_executable(gpuctl)
gpujob_table(gpuctl commands command command ${commands})
target_link_libraries(gpuctl-jungfrau PRIVATE gpuctl_code)
target_link_libraries(gpuctl PRIVATE gpuctl_code)
add_dependencies(gpuctl gpuctl-jungfrau)

set_source_files_properties(operate/doctor.c PROPERTIES
  COMPILE_DEFINITIONS CUDA_MAJOR=$<IF:$<BOOL:${GPUJOB_HAVE_CUDA}>,${GPUJOB_CUDA_MAJOR},0>)
if(GPUJOB_HAVE_CUDA)
  set_source_files_properties(load/compiler.c PROPERTIES COMPILE_OPTIONS -isystem${GPUJOB_CUDA_INCLUDE}
    COMPILE_DEFINITIONS NVRTC_LIBRARY="libnvrtc.so.${GPUJOB_CUDA_MAJOR}")
  gpujob_embed(gpuctl_code kernel_header ${PROJECT_SOURCE_DIR}/kernels/kernel.h)
  gpujob_embed(gpuctl_code plugin_header ${PROJECT_SOURCE_DIR}/kernels/plugin.h)
endif()
