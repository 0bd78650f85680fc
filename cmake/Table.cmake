# Defines `const struct TYPE *const SYMBOL[]` in TARGET. For each further argument NAME it has the address of
# NAME_SUFFIX, and it ends with NULL. So one list in a CMakeLists.txt says both what is built and what is used.
function(gpujob_table target symbol type suffix)
  set(names ${ARGN})
  list(TRANSFORM names APPEND _${suffix})
  list(JOIN names ", " objects)
  list(JOIN names ", &" addresses)
  file(CONFIGURE OUTPUT ${target}-${symbol}.c CONTENT [[
extern const struct @type@ @objects@;
const struct @type@ *const @symbol@[] = { &@addresses@, 0 };
]] @ONLY)
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${target}-${symbol}.c)
endfunction()
