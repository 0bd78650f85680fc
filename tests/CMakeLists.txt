if(GPUJOB_TESTS)
  pkg_check_modules(criterion IMPORTED_TARGET criterion)
endif()
if(NOT criterion_FOUND)
  message(STATUS "gpujob: the tests are not built; they need GPUJOB_TESTS and Criterion")
  return()
endif()

add_subdirectory(unit)
