# Runs every case with small sizes, and checks that the expected rows come out well formed. It judges no speed.
#   cmake -DBENCH=gpujob-bench -DBACKEND=cpu|cuda [-DCUDASIM=cudasim-run] [-DCASE=chaos] -P smoke.cmake
cmake_minimum_required(VERSION 3.21)

set(missing roundtrip paced pipelined/ring pipelined/zeromq jungfrau/1 jungfrau/32 jungfrau/single
  jungfrau-zeromq/1 jungfrau-zeromq/32 fairness/empty fairness/jungfrau idle-clients/roundtrip
  idle-clients/pipelined fill/1KiB/4B fill/64KiB/24B)
if(BACKEND STREQUAL cuda)
  list(APPEND missing copy/up/1KiB copy/down/64KiB strided/up/2B strided/up/1MiB launch upload/8-clients)
  set(launcher ${CUDASIM} --)
else()
  list(APPEND missing copy/1KiB copy/64KiB strided/2B strided/1MiB)
endif()

if(CASE STREQUAL chaos)
  set(missing chaos/pause)
endif()

unset(ENV{GPUJOB_SOCKET})
execute_process(COMMAND ${launcher} ${BENCH} ${CASE} --quick --json --backend ${BACKEND}
  OUTPUT_VARIABLE output ERROR_VARIABLE complaints RESULT_VARIABLE failed)
if(failed OR complaints)
  message(FATAL_ERROR "gpujob-bench ended with ${failed}:\n${complaints}")
endif()

string(REGEX MATCHALL "[^\n]+" lines "${output}")
foreach(line IN LISTS lines)
  foreach(key name unit baseline device detail)
    string(JSON ${key} GET "${line}" ${key})
    if(${key} STREQUAL "")
      message(FATAL_ERROR "${key} is empty in ${line}")
    endif()
  endforeach()
  foreach(key value baseline_value ratio)
    string(JSON number GET "${line}" ${key})
    if(NOT number GREATER 0)
      message(FATAL_ERROR "${key} is not a positive number in ${line}")
    endif()
  endforeach()
  string(JSON submitted ERROR_VARIABLE uncounted GET "${line}" submitted)
  string(JSON completed ERROR_VARIABLE uncounted GET "${line}" completed)
  if(name MATCHES "^(chaos|fairness)" AND NOT (submitted GREATER 0 AND completed EQUAL submitted))
    message(FATAL_ERROR "not every job was done in ${line}")
  endif()
  list(REMOVE_ITEM missing ${name})
endforeach()
if(missing)
  message(FATAL_ERROR "these rows are missing: ${missing}\n${output}")
endif()
