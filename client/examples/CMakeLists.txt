foreach(example readout writer)
  add_executable(gpujob-${example} ${example}.c)
  target_link_libraries(gpujob-${example} PRIVATE gpujob)
  set_target_properties(gpujob-${example} PROPERTIES BUILD_RPATH_USE_ORIGIN ON)
endforeach()

configure_file(plain_zmq.py ${PROJECT_BINARY_DIR}/bin/plain_zmq.py COPYONLY)
