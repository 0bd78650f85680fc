add_library(bench_support STATIC calibration.c crew.c feed.c guard.c measure.c)
target_link_libraries(bench_support PUBLIC gpujob_static gpuctl_support m)

add_executable(gpujob-bench main.c chaos.c copy.c dataset.c echo.c empty.c fairness.c idle.c jungfrau.c launch.c
  polled.c report.c stream.c upload.c ${PROJECT_SOURCE_DIR}/client/gpuctl/query.c)
target_sources(gpujob-bench PRIVATE jungfrau_stages.c)
target_sources(gpujob-bench PRIVATE cms.c cms_event.c)
target_sources(gpujob-bench PRIVATE stencil.c)
target_link_libraries(gpujob-bench PRIVATE bench_support backends PkgConfig::jansson PkgConfig::zmq)
add_dependencies(gpujob-bench gpuctl gpujobd)
if(GPUJOB_HAVE_CUDA)
  target_sources(gpujob-bench PRIVATE bare_gpu.c)
  target_include_directories(gpujob-bench SYSTEM PRIVATE ${GPUJOB_CUDA_INCLUDE})
endif()

add_executable(gpujob-demo demo.c)
target_link_libraries(gpujob-demo PRIVATE bench_support)
add_dependencies(gpujob-demo gpujobd)
