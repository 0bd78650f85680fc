add_library(bench_support STATIC calibration.c crew.c feed.c guard.c measure.c)
target_link_libraries(bench_support PUBLIC gpujob_static client_support m)

add_executable(gpujob-bench main.c chaos.c copy.c dataset.c echo.c empty.c fairness.c idle.c jungfrau.c launch.c
  polled.c report.c stream.c upload.c ${PROJECT_SOURCE_DIR}/client/gpuctl/query.c)
target_sources(gpujob-bench PRIVATE jungfrau_stages.c)
target_sources(gpujob-bench PRIVATE cms.c cms_event.c)
target_sources(gpujob-bench PRIVATE stencil.c)
target_sources(gpujob-bench PRIVATE contexts.c footprint.c frames.c mapped.c modules.c readout.c resident.c)
target_sources(gpujob-bench PRIVATE producers.c producers_threads.c writer.c)
target_link_libraries(gpujob-bench PRIVATE bench_support backends PkgConfig::jansson PkgConfig::zmq)
add_dependencies(gpujob-bench gpuctl gpujobd)
if(GPUJOB_HAVE_CUDA)
  target_sources(gpujob-bench PRIVATE bare_gpu.c driver_calls.c)
  target_include_directories(gpujob-bench SYSTEM PRIVATE ${GPUJOB_CUDA_INCLUDE})
endif()

add_executable(gpujob-demo demo.c)
target_link_libraries(gpujob-demo PRIVATE bench_support)
add_dependencies(gpujob-demo gpujobd)

add_executable(gpujob-repeat matrix/repeat.c ${PROJECT_SOURCE_DIR}/proto/shm.c)
target_link_libraries(gpujob-repeat PRIVATE bench_support PkgConfig::jansson)

# iceoryx's own CMake package would need a C++ compiler.
file(GLOB iceoryx_folders /usr/include/iceoryx/v2.* /usr/local/include/iceoryx/v2.*)
find_path(GPUJOB_ICEORYX_INCLUDE iceoryx_binding_c/runtime.h HINTS ${iceoryx_folders})
find_library(GPUJOB_ICEORYX_LIBRARY iceoryx_binding_c)
if(GPUJOB_ICEORYX_INCLUDE AND GPUJOB_ICEORYX_LIBRARY)
  add_executable(gpujob-bench-iceoryx iceoryx.c report.c ${PROJECT_SOURCE_DIR}/client/gpuctl/query.c)
  target_include_directories(gpujob-bench-iceoryx SYSTEM PRIVATE ${GPUJOB_ICEORYX_INCLUDE})
  target_link_libraries(gpujob-bench-iceoryx PRIVATE bench_support PkgConfig::jansson ${GPUJOB_ICEORYX_LIBRARY})
  add_dependencies(gpujob-bench-iceoryx gpujobd)
endif()
