add_library(backends STATIC table.c cpu/cpu.c cpu/copy.c cpu/host.c cpu/team.c)
target_link_libraries(backends PUBLIC kernels Threads::Threads)

if(GPUJOB_HAVE_CUDA)
  target_sources(backends PRIVATE cuda/cuda.c cuda/driver.c cuda/entries.c cuda/lanes.c cuda/nvml.c
    cuda/transfer.c)
  target_include_directories(backends SYSTEM PRIVATE ${GPUJOB_CUDA_INCLUDE})
  target_link_libraries(backends PUBLIC ${CMAKE_DL_LIBS})
  gpujob_cuda_image(backends box_cuda_image cuda/box.cu)
else()
  target_sources(backends PRIVATE cuda/absent.c)
endif()
