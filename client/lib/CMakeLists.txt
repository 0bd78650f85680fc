file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(gpujob_objects OBJECT ${sources})
target_link_libraries(gpujob_objects PRIVATE PkgConfig::zmq PkgConfig::jansson)
set(objects $<TARGET_OBJECTS:gpujob_objects> $<TARGET_OBJECTS:proto>)

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/libgpujob.map)
add_library(gpujob SHARED ${objects})
target_link_options(gpujob PRIVATE LINKER:--version-script=${exports})
set_target_properties(gpujob PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS ${exports})

# One object with the internal symbols made local, so that they cannot clash with a program's own.
add_custom_command(OUTPUT gpujob.o
  COMMAND ${CMAKE_LINKER} -r -o gpujob.o ${objects}
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden gpujob.o
  DEPENDS gpujob_objects proto ${objects} COMMAND_EXPAND_LISTS VERBATIM)
add_library(gpujob_static STATIC gpujob.o)
set_target_properties(gpujob_static PROPERTIES OUTPUT_NAME gpujob LINKER_LANGUAGE C
  ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})

foreach(library gpujob gpujob_static)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/client/include>)
  target_link_libraries(${library} PRIVATE PkgConfig::zmq PkgConfig::jansson Threads::Threads)
endforeach()
