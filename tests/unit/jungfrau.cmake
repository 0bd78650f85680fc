gpujob_unit_test(jungfrau backends)
target_sources(test-jungfrau PRIVATE backend_rig.c
  jungfrau_darks.c jungfrau_geometry.c jungfrau_lists.c jungfrau_model.c jungfrau_rig.c)
if(GPUJOB_CUDASIM)
  add_test(NAME unit.jungfrau.cuda COMMAND ${GPUJOB_CUDASIM} --seed 1 -- $<TARGET_FILE:test-jungfrau> --jobs 1)
  set_tests_properties(unit.jungfrau.cuda PROPERTIES LABELS "unit;cuda" TIMEOUT 300
    ENVIRONMENT GPUJOB_TEST_BACKEND=cuda FAIL_REGULAR_EXPRESSION "cudasim\\[")
endif()
