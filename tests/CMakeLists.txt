# Says that some tests will not run. tests/run repeats these lines at its end.
set(gpujob_skipped ${PROJECT_BINARY_DIR}/skipped.txt)
file(WRITE ${gpujob_skipped} "")
function(gpujob_skip what why)
  message(STATUS "gpujob: skipping ${what}: ${why}")
  file(APPEND ${gpujob_skipped} "${what}: ${why}\n")
endfunction()

add_subdirectory(bench)
add_subdirectory(fuzz)

if(GPUJOB_TESTS)
  pkg_check_modules(criterion IMPORTED_TARGET criterion)
endif()
if(NOT criterion_FOUND)
  gpujob_skip("all tests" "they need GPUJOB_TESTS and Criterion")
  return()
endif()

set(GPUJOB_SHARED ${PROJECT_SOURCE_DIR}/../shared CACHE PATH
  "The folder with the reference data (data/) and the CUDA simulator (tools/cudasim/)")
if(NOT EXISTS ${GPUJOB_SHARED}/data)
  gpujob_skip("the tests on reference data" "there is no ${GPUJOB_SHARED}/data (set GPUJOB_SHARED)")
endif()

# GPUJOB_CUDASIM is the path of cudasim-run, or empty.
set(GPUJOB_CUDASIM "")
set(cudasim ${GPUJOB_SHARED}/tools/cudasim/cudasim-run)
if(NOT GPUJOB_HAVE_CUDA)
  gpujob_skip("the CUDA tests" "this build is CPU-only")
elseif(NOT EXISTS ${cudasim})
  gpujob_skip("the simulated CUDA tests" "there is no ${cudasim} (set GPUJOB_SHARED)")
else()
  # The first run also compiles the simulator, which then costs no test its deadline.
  execute_process(COMMAND ${cudasim} -- true RESULT_VARIABLE failed ERROR_VARIABLE why OUTPUT_QUIET
    ERROR_STRIP_TRAILING_WHITESPACE)
  if(failed)
    gpujob_skip("the simulated CUDA tests" "${cudasim} cannot run here (${failed}) ${why}")
  else()
    file(REAL_PATH ${cudasim} GPUJOB_CUDASIM)
  endif()
endif()

# GPUJOB_PYTHON is a Python with the packages of requirements.txt, or false. tests/run makes the default one.
if(NOT GPUJOB_PYTHON)
  set(GPUJOB_PYTHON ${PROJECT_SOURCE_DIR}/build/test-venv/bin/python)
endif()
if(NOT EXISTS ${GPUJOB_PYTHON})
  gpujob_skip("the tests that need Python" "there is no ${GPUJOB_PYTHON} (run tests/run, or set GPUJOB_PYTHON)")
  set(GPUJOB_PYTHON "")
endif()

add_subdirectory(plugin)
add_subdirectory(unit)
add_subdirectory(cli)
add_subdirectory(reference)
add_subdirectory(python)
include(bench/tests.cmake)
add_subdirectory(system)
