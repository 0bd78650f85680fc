# One Criterion program per source file, linked with the given libraries.
function(gpujob_unit_test name)
  add_executable(test-${name} ${name}.c)
  target_link_libraries(test-${name} PRIVATE PkgConfig::criterion ${ARGN})
  set_target_properties(test-${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME unit.${name} COMMAND test-${name} --jobs 1)
  set_tests_properties(unit.${name} PROPERTIES LABELS unit TIMEOUT 120)
endfunction()
gpujob_unit_test(jungfrau kernels)
