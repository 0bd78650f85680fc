set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

add_library(test_client OBJECT harness/client.c harness/require.c)
target_link_libraries(test_client PUBLIC gpujob_static Threads::Threads)

add_executable(stress stress.c)
target_link_libraries(stress PRIVATE test_client)

add_executable(test-system
  harness/daemon.c harness/harness.c harness/mirror.c harness/process.c harness/producer.c harness/raw.c
  harness/rig.c
  harness/innocents.c ../bench/stream.c
  allocation.c
  bad_jobs.c
  blocking.c
  boxes.c
  clients.c
  crowd.c
  cuda.c
  devices.c
  events.c
  examples.c
  fairness.c
  floods.c
  geometry.c
  globals.c
  huge.c
  jobs.c
  lifetime.c
  limits.c
  memory.c
  misbehaviour.c
  names.c
  programs.c
  protocol.c
  publishing.c
  queues.c
  recovery.c
  scheduling.c
  startup.c
  storms.c
  tasks.c
  users.c
  writers.c)
target_link_libraries(test-system PRIVATE test_client proto PkgConfig::criterion PkgConfig::zmq)
add_dependencies(test-system gpujobd gpujob-readout gpujob-writer stress test-plugin)

# These suites choose their own transport or need none, so once for each back end is enough.
set(any_transport "crowd|examples|floods|limits|protocol|startup|storms")

function(gpujob_system_test backend transport seed left_out)
  add_test(NAME system.${backend}.${transport} COMMAND test-system --jobs 2 --filter "!(${left_out})/*")
  set(labels system ${backend})
  set(environment GPUJOB_TEST_BACKEND=${backend} GPUJOB_TEST_TRANSPORT=${transport} GPUJOB_TEST_SEED=${seed}
    GPUJOB_CUDASIM=${GPUJOB_CUDASIM} GPUJOB_TEST_PYTHON=${GPUJOB_PYTHON})
  set_tests_properties(system.${backend}.${transport} PROPERTIES
    LABELS "${labels}" ENVIRONMENT "${environment}" TIMEOUT 600)
endfunction()

gpujob_system_test(cpu ring 0 "cuda")
gpujob_system_test(cpu zeromq 0 "cuda|${any_transport}")
if(GPUJOB_CUDASIM)
  gpujob_system_test(cuda ring 0 "none")
  gpujob_system_test(cuda zeromq 1 "${any_transport}")
endif()

add_test(NAME system.exports
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/exports $<TARGET_FILE:gpujob> ${PROJECT_SOURCE_DIR}/client/include/gpujob.h)
set_tests_properties(system.exports PROPERTIES LABELS system)
