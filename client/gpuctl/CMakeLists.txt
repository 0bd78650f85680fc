# What gpuctl shares with the benchmarks and the tests.
add_library(gpuctl_support STATIC support/private_daemon.c support/program.c support/simulator.c)
target_link_libraries(gpuctl_support PUBLIC formats)
set_source_files_properties(support/simulator.c PROPERTIES COMPILE_OPTIONS -O3)

add_executable(gpuctl
  await.c bench.c command.c devices.c help.c interrupt.c kernels.c main.c query.c session.c status.c table.c
  text.c transfer.c
  brick/pack.c brick/stencil.c brick/workbench.c
  buffer/dump.c buffer/files.c buffer/names.c
  cms/decoder.c cms/digi.c cms/folder.c cms/source.c
  jungfrau/calibrate.c jungfrau/clusters.c jungfrau/convert.c jungfrau/progress.c jungfrau/request.c
  jungfrau/simulate.c jungfrau/split.c jungfrau/task.c
  load/compiler.c load/load.c
  operate/doctor.c operate/events.c operate/kick.c operate/metrics.c operate/overview.c operate/top.c
  operate/trace.c
  run/binding.c run/run.c run/solve.c
  ${PROJECT_SOURCE_DIR}/proto/shape.c)
target_link_libraries(gpuctl PRIVATE jungfrau formats gpuctl_support gpujob_static PkgConfig::jansson Threads::Threads)

set_source_files_properties(operate/doctor.c PROPERTIES
  COMPILE_DEFINITIONS CUDA_MAJOR=$<IF:$<BOOL:${GPUJOB_HAVE_CUDA}>,${GPUJOB_CUDA_MAJOR},0>)
if(GPUJOB_HAVE_CUDA)
  set_source_files_properties(load/compiler.c PROPERTIES COMPILE_OPTIONS -isystem${GPUJOB_CUDA_INCLUDE}
    COMPILE_DEFINITIONS NVRTC_LIBRARY="libnvrtc.so.${GPUJOB_CUDA_MAJOR}")
  gpujob_embed(gpuctl kernel_header ${PROJECT_SOURCE_DIR}/kernels/kernel.h)
  gpujob_embed(gpuctl plugin_header ${PROJECT_SOURCE_DIR}/kernels/plugin.h)
endif()
