# find_package(gpujob) gives the target gpujob::gpujob, the client library.
include(${CMAKE_CURRENT_LIST_DIR}/gpujob-targets.cmake)
