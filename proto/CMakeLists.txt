file(GLOB sources CONFIGURE_DEPENDS *.c ops/*.c)
add_library(proto OBJECT ${sources})
target_link_libraries(proto PUBLIC PkgConfig::jansson)
