if(NOT TARGET gpujob-python)
  gpujob_skip("the tests of the Python package" "the headers of Python 3.11 or later were not found")
  return()
endif()

set(environment PYTHONPATH=path_list_append:${PROJECT_BINARY_DIR}/python
  GPUJOB_PLUGINS=set:${PROJECT_BINARY_DIR}/tests/plugins)
if(GPUJOB_SANITIZE MATCHES address)
  # The interpreter is not instrumented, and frees little before it exits. NumPy throws C++ exceptions.
  foreach(library asan stdc++)
    execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=lib${library}.so OUTPUT_VARIABLE path
      OUTPUT_STRIP_TRAILING_WHITESPACE)
    list(APPEND environment LD_PRELOAD=path_list_append:${path})
  endforeach()
  list(APPEND environment PYTHONMALLOC=set:malloc ASAN_OPTIONS=path_list_append:detect_leaks=0)
endif()

function(gpujob_package_test name)
  gpujob_pytest(python.${name} FILES ${ARGN} LABELS python)
  if(TEST python.${name})
    set_tests_properties(python.${name} PROPERTIES ENVIRONMENT_MODIFICATION "${environment}")
  endif()
endfunction()

gpujob_package_test(core test_memory.py test_jobs.py test_waiting.py test_publishing.py test_misuse.py)
gpujob_package_test(jungfrau test_jungfrau.py)
if(NOT GPUJOB_SANITIZE) # It adds no C code, and its interpreters start slowly under a sanitizer.
  gpujob_package_test(dask test_dask.py)
endif()
