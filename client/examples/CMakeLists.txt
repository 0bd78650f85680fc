add_executable(gpujob-readout readout.c)
target_link_libraries(gpujob-readout PRIVATE gpujob)
set_target_properties(gpujob-readout PROPERTIES BUILD_RPATH_USE_ORIGIN ON)

configure_file(plain_zmq.py ${PROJECT_BINARY_DIR}/bin/plain_zmq.py COPYONLY)
