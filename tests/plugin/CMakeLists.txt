add_library(test-plugin MODULE manifest.c)
set_target_properties(test-plugin PROPERTIES
  PREFIX "" OUTPUT_NAME test LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/plugins)
gpujob_per_isa(test-plugin test_plugin cpu.c)
if(GPUJOB_HAVE_CUDA)
  gpujob_cuda_image(test-plugin test_cuda_image cuda.cu)
endif()
