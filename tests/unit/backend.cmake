gpujob_unit_test(backend backends)
target_sources(test-backend PRIVATE backend_rig.c)
if(NOT GPUJOB_CUDASIM)
  return()
endif()

# Runs the tests of SUITE on the CUDA back end. Further arguments go to the simulator.
function(gpujob_simulated_backend_test name suite setting)
  add_test(NAME unit.backend.${name}
    COMMAND ${GPUJOB_CUDASIM} ${ARGN} -- $<TARGET_FILE:test-backend> --jobs 1 --filter ${suite}/*)
  set_tests_properties(unit.backend.${name} PROPERTIES LABELS "unit;cuda" TIMEOUT 300
    ENVIRONMENT "GPUJOB_TEST_BACKEND=cuda;GPUJOB_CUDASIM=${GPUJOB_CUDASIM};${setting}")
endfunction()

# The smallest card has arenas that some operands do not fit.
set(seeds 0 1 2)
set(card_sizes 4G 4G 64M)
foreach(seed memory IN ZIP_LISTS seeds card_sizes)
  gpujob_simulated_backend_test(cuda-${seed} backend GPUJOB_TEST_SEED=${seed}
    --seed ${seed} --memory ${memory} --stats /dev/stderr)
  set_tests_properties(unit.backend.cuda-${seed} PROPERTIES FAIL_REGULAR_EXPRESSION
    [=["reports": [1-9];"pageable_bytes": [1-9];"leaks": {[^}]*[1-9]]=])
endforeach()

function(gpujob_refusal_test name words)
  gpujob_simulated_backend_test(${name} refusal "GPUJOB_TEST_REFUSAL=${words}" ${ARGN})
endfunction()
gpujob_refusal_test(no-device "no GPU is visible" --devices 0)
gpujob_refusal_test(stub-library "the Toolkit's stub" --fail cuInit=STUB_LIBRARY)
gpujob_refusal_test(old-driver "too old (it supports CUDA 11.8)" --driver-version 11080)
gpujob_refusal_test(missing-call "too old (it lacks cuEventQuery)" --hide cuEventQuery)
gpujob_refusal_test(full-card "out of memory" --fail cuMemAlloc:3=OUT_OF_MEMORY)
gpujob_refusal_test(pinning-refused "refused to pin" --fail cuMemHostRegister=OUT_OF_MEMORY)
gpujob_refusal_test(fault ILLEGAL_ADDRESS --fault 1)
