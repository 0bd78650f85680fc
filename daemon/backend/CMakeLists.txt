# Each is a folder here, which builds the library backend_NAME and defines NAME_backend.
# A name has up to 7 characters, which is what the client's API has room for.
set(backends
  cuda
  cpu)

add_library(host STATIC host.c)
add_library(backends STATIC table.c)
target_link_libraries(backends PUBLIC host)
gpujob_table(backends backends backend backend ${backends})
list(JOIN backends | names)
target_compile_definitions(backends INTERFACE BACKEND_NAMES="${names}")

foreach(backend ${backends})
  add_subdirectory(${backend})
  target_link_libraries(backends PUBLIC backend_${backend})
endforeach()
