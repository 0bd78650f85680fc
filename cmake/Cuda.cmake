# Finds the CUDA Toolkit and sets GPUJOB_HAVE_CUDA. Only nvcc and the headers are used: nothing links CUDA.

set(GPUJOB_HAVE_CUDA OFF)
if(GPUJOB_CUDA)
  find_program(GPUJOB_NVCC nvcc HINTS ENV CUDA_HOME PATH_SUFFIXES bin PATHS /usr/local/cuda)
endif()
if(GPUJOB_CUDA AND GPUJOB_NVCC)
  file(REAL_PATH ${GPUJOB_NVCC} nvcc)
  cmake_path(GET nvcc PARENT_PATH nvcc_folder)
  find_path(GPUJOB_CUDA_INCLUDE cudaTypedefs.h HINTS ${nvcc_folder}/../include /usr/local/cuda/include)
  execute_process(COMMAND ${GPUJOB_NVCC} --version OUTPUT_VARIABLE nvcc_version)
  if(GPUJOB_CUDA_INCLUDE AND nvcc_version MATCHES "release ([0-9.]+)" AND CMAKE_MATCH_1 VERSION_GREATER_EQUAL 12)
    set(GPUJOB_HAVE_CUDA ON)
    string(REGEX MATCH "^[0-9]+" GPUJOB_CUDA_MAJOR ${CMAKE_MATCH_1})
  endif()
endif()

if(GPUJOB_HAVE_CUDA)
  add_compile_definitions(GPUJOB_HAVE_CUDA)
  # Machine code for X.0 also runs on every X.y, and the PTX covers cards newer than the toolkit. All of it
  # is made from that one PTX, which takes half the time. Only the simulator runs a sanitized build.
  set(gpujob_gencode -gencode=arch=compute_75,code=compute_75)
  execute_process(COMMAND ${GPUJOB_NVCC} --list-gpu-code OUTPUT_VARIABLE nvcc_targets)
  foreach(arch 75 80 90 100 110 120)
    if(nvcc_targets MATCHES "sm_${arch}\n" AND NOT GPUJOB_SANITIZE)
      list(APPEND gpujob_gencode -gencode=arch=compute_75,code=sm_${arch})
    endif()
  endforeach()
  message(STATUS "gpujob: building the CUDA back end with ${GPUJOB_NVCC}")
elseif(GPUJOB_CUDA)
  message(STATUS "gpujob: no CUDA Toolkit 12 or later was found (set CUDA_HOME), so this build is CPU-only")
else()
  message(STATUS "gpujob: GPUJOB_CUDA is off, so this build is CPU-only")
endif()

# Links FILE into TARGET as `const unsigned char SYMBOL[]`, with a zero after it.
function(gpujob_embed target symbol file)
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/embed.c.in ${symbol}.c @ONLY)
  set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/${symbol}.c PROPERTIES OBJECT_DEPENDS ${file})
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${symbol}.c)
endfunction()

# Compiles SOURCE to a fatbin, with its includes in gpujob_kernel_includes, and embeds that.
function(gpujob_cuda_image target symbol source)
  set(image ${CMAKE_CURRENT_BINARY_DIR}/${symbol}.fatbin)
  cmake_path(ABSOLUTE_PATH source)
  add_custom_command(OUTPUT ${image}
    COMMAND ${GPUJOB_NVCC} --fatbin -x cu ${gpujob_gencode} --fmad=false -lineinfo -I${gpujob_kernel_includes}
      $<$<BOOL:${GPUJOB_WERROR}>:--Werror=all-warnings> -MD -MF ${image}.d -o ${image} ${source}
    DEPENDS ${source} DEPFILE ${image}.d COMMAND_EXPAND_LISTS VERBATIM)
  gpujob_embed(${target} ${symbol} ${image})
endfunction()
