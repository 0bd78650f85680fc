# Runs pytest on FILES in the current folder. The tests find the programs and the data by the environment.
function(gpujob_pytest name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FILES;LABELS")
  if(NOT GPUJOB_PYTHON)
    return()
  endif()
  add_test(NAME ${name} COMMAND ${GPUJOB_PYTHON} -B -m pytest -q -rs -p no:cacheprovider -p programs ${arg_FILES}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set(environment PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/cli GPUJOB_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
    GPUJOB_SHARED=${GPUJOB_SHARED} GPUJOB_CUDASIM=${GPUJOB_CUDASIM})
  # A run in which every test was skipped shows as skipped.
  set_tests_properties(${name} PROPERTIES LABELS "${arg_LABELS}" ENVIRONMENT "${environment}" TIMEOUT 300
    SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped in ")
endfunction()

gpujob_pytest(cli.convert FILES test_convert.py LABELS system)
gpujob_pytest(cli.bad_input FILES test_bad_input.py LABELS system)
gpujob_pytest(cli.commands FILES test_commands.py LABELS system)
gpujob_pytest(cli.buffers FILES test_buffers.py LABELS system cuda)
gpujob_pytest(cli.run FILES test_run.py LABELS system cuda)
gpujob_pytest(cli.cms FILES test_cms.py LABELS system)
gpujob_pytest(cli.brick FILES test_brick.py LABELS system)
gpujob_pytest(cli.manual FILES test_manual.py LABELS system cuda)
gpujob_pytest(cli.plugins FILES test_plugins.py LABELS system cuda)

add_library(fake_nvml MODULE fake_nvml.c)
set_target_properties(fake_nvml PROPERTIES OUTPUT_NAME nvidia-ml SUFFIX .so.1 C_VISIBILITY_PRESET default
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/fake-nvml)
target_compile_options(fake_nvml PRIVATE -Wno-missing-prototypes)
gpujob_pytest(cli.operate FILES test_operate.py LABELS system cuda)
gpujob_pytest(cli.service FILES test_service.py LABELS system)
# A program without the sanitizers could not load the library.
if(NOT GPUJOB_SANITIZE)
  gpujob_pytest(cli.install FILES test_install.py LABELS system)
endif()
gpujob_pytest(cli.jungfrau FILES test_jungfrau.py LABELS system cuda)
gpujob_pytest(cli.receiver FILES test_receiver.py LABELS system)
