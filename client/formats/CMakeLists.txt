add_library(formats STATIC array.c frames.c input.c maps.c npy.c npy_header.c output.c)
target_sources(formats PRIVATE cms_dump.c cms_raw.c)
target_include_directories(formats PUBLIC ${PROJECT_SOURCE_DIR}/client/include)
target_link_libraries(formats PUBLIC m)
