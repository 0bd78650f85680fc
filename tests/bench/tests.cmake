function(gpujob_bench_test backend labels)
  add_test(NAME bench.${backend} COMMAND ${CMAKE_COMMAND} -DBENCH=$<TARGET_FILE:gpujob-bench>
    -DBACKEND=${backend} -DCUDASIM=${GPUJOB_CUDASIM} -P ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/smoke.cmake)
  set_tests_properties(bench.${backend} PROPERTIES LABELS "${labels}" TIMEOUT 300)
endfunction()

gpujob_bench_test(cpu system)
if(GPUJOB_CUDASIM)
  gpujob_bench_test(cuda "system;cuda")
endif()
