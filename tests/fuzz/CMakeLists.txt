# The `fuzz` preset builds these as programs. Any other build only tells the linters how to compile them.
add_custom_target(fuzzers)

function(gpujob_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  list(TRANSFORM arg_SOURCES PREPEND ${PROJECT_SOURCE_DIR}/)
  add_executable(fuzz-${name} EXCLUDE_FROM_ALL ${name}.c ${arg_SOURCES})
  target_link_libraries(fuzz-${name} PRIVATE fuzz_support ${arg_LIBRARIES})
  target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers fuzz-${name})
endfunction()

add_library(fuzz_support STATIC EXCLUDE_FROM_ALL fuzz.c ../../daemon/log.c)
target_link_libraries(fuzz_support PUBLIC proto PkgConfig::systemd)

file(GLOB validator ../../daemon/worker/validate*.c)
add_library(fuzz_worker STATIC EXCLUDE_FROM_ALL worker.c ${validator} ../../daemon/worker/plan.c
  ../../daemon/manifest.c)
target_link_libraries(fuzz_worker PUBLIC fuzz_support backends)

gpujob_fuzzer(cms_dump LIBRARIES formats)
gpujob_fuzzer(cms_raw LIBRARIES formats)
gpujob_fuzzer(config SOURCES daemon/supervisor/config.c daemon/supervisor/config_file.c daemon/supervisor/settings.c
  LIBRARIES backends)
gpujob_fuzzer(frames LIBRARIES formats)
gpujob_fuzzer(job LIBRARIES fuzz_worker)
gpujob_fuzzer(json_job SOURCES daemon/supervisor/layout.c LIBRARIES fuzz_worker)
gpujob_fuzzer(kernels LIBRARIES fuzz_worker)
gpujob_fuzzer(message SOURCES daemon/supervisor/message.c)
gpujob_fuzzer(npy LIBRARIES formats)
gpujob_fuzzer(plugin SOURCES daemon/plugin.c daemon/plugin_manifest.c LIBRARIES fuzz_worker)
gpujob_fuzzer(verdict)
gpujob_fuzzer(sls LIBRARIES formats)
gpujob_fuzzer(sls_run LIBRARIES formats)
gpujob_fuzzer(zmtp SOURCES daemon/supervisor/zmtp.c)
