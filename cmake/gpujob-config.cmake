# find_package(gpujob) gives the target gpujob::gpujob, the client library, and gpujob_add_plugin().
include(${CMAKE_CURRENT_LIST_DIR}/gpujob-targets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/Plugin.cmake)
