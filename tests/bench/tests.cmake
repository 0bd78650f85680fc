# A third argument names a case that runs only when it is named.
function(gpujob_bench_test backend labels)
  string(JOIN . name bench ${ARGN} ${backend})
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -DBENCH=$<TARGET_FILE:gpujob-bench> -DCASE=${ARGN}
    -DBACKEND=${backend} -DCUDASIM=${GPUJOB_CUDASIM} -P ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/smoke.cmake)
  set_tests_properties(${name} PROPERTIES LABELS "${labels}" TIMEOUT 300)
endfunction()

gpujob_bench_test(cpu system)
gpujob_bench_test(cpu system chaos)
gpujob_bench_test(cpu system writer)
if(GPUJOB_CUDASIM)
  gpujob_bench_test(cuda "system;cuda")
  gpujob_bench_test(cuda "system;cuda" chaos)
endif()

# The simulator takes most of a minute to compile device code that it has not seen, which no test allows for.
if(GPUJOB_CUDASIM)
  add_test(NAME warm-up COMMAND ${GPUJOB_CUDASIM} -- $<TARGET_FILE:gpujob-bench> launch --quick --backend cuda)
  set_tests_properties(warm-up PROPERTIES LABELS cuda RUN_SERIAL TRUE COST 1000 ENVIRONMENT GPUJOB_SOCKET=)
endif()

if(TARGET gpujob-bench-iceoryx)
  add_test(NAME bench.iceoryx COMMAND gpujob-bench-iceoryx --quick --json)
  set_tests_properties(bench.iceoryx PROPERTIES LABELS system TIMEOUT 120 SKIP_REGULAR_EXPRESSION "RouDi did not start")
else()
  gpujob_skip("the comparison with iceoryx" "it needs iceoryx and libiceoryx-binding-c-dev")
endif()

# It adds no C code to the product, and an interpreter starts slowly under a sanitizer.
if(TARGET gpujob-python AND GPUJOB_PYTHON AND NOT GPUJOB_SANITIZE)
  add_test(NAME bench.matrix COMMAND ${GPUJOB_PYTHON} -B ${CMAKE_CURRENT_LIST_DIR}/matrix
    --build ${PROJECT_BINARY_DIR} --size small --clients 2 --seconds 0)
  set_tests_properties(bench.matrix PROPERTIES LABELS python TIMEOUT 120)
endif()
