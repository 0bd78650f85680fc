# One Criterion program per source file, linked with the given libraries.
function(gpujob_unit_test name)
  add_executable(test-${name} ${name}.c)
  target_link_libraries(test-${name} PRIVATE PkgConfig::criterion ${ARGN})
  set_target_properties(test-${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME unit.${name} COMMAND test-${name} --jobs 1)
  set_tests_properties(unit.${name} PROPERTIES LABELS unit TIMEOUT 120)
endfunction()

# A kernel family against a plain model, on the CPU back end and under the simulator.
function(gpujob_family_test name)
  gpujob_unit_test(${name} backends)
  target_sources(test-${name} PRIVATE backend_rig.c ${ARGN})
  if(GPUJOB_CUDASIM)
    add_test(NAME unit.${name}.cuda COMMAND ${GPUJOB_CUDASIM} --seed 2 -- $<TARGET_FILE:test-${name}> --jobs 1)
    set_tests_properties(unit.${name}.cuda PROPERTIES LABELS "unit;cuda" TIMEOUT 300
      ENVIRONMENT GPUJOB_TEST_BACKEND=cuda FAIL_REGULAR_EXPRESSION "cudasim\\[")
  endif()
endfunction()

gpujob_family_test(brick brick_model.c)
gpujob_family_test(cms cms_model.c)
gpujob_family_test(jungfrau jungfrau_darks.c jungfrau_geometry.c jungfrau_lists.c jungfrau_model.c jungfrau_rig.c)
include(backend.cmake)
gpujob_unit_test(formats formats)
gpujob_unit_test(minmax)
gpujob_unit_test(jungfrau_library jungfrau client_support)
target_compile_definitions(test-jungfrau_library PRIVATE GPUJOBD="$<TARGET_FILE:gpujobd>")
add_dependencies(test-jungfrau_library gpujobd)

# For deploy/bundle: all that can run on a GPU in one program, since each would carry the device code.
add_executable(test-device EXCLUDE_FROM_ALL "$<REMOVE_DUPLICATES:$<TARGET_PROPERTY:test-backend,SOURCES>;\
$<TARGET_PROPERTY:test-brick,SOURCES>;$<TARGET_PROPERTY:test-cms,SOURCES>;$<TARGET_PROPERTY:test-jungfrau,SOURCES>>")
target_link_libraries(test-device PRIVATE PkgConfig::criterion backends)
set_target_properties(test-device PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
