pkg_search_module(hdf5 REQUIRED IMPORTED_TARGET hdf5>=1.10.3 hdf5-serial>=1.10.3)
pkg_check_modules(lz4 REQUIRED IMPORTED_TARGET liblz4)
pkg_check_modules(png REQUIRED IMPORTED_TARGET libpng)

add_library(formats STATIC array.c bitshuffle.c frames.c h5_library.c h5_read.c h5_write.c input.c maps.c npy.c
  npy_header.c origins.c output.c picture.c preview.c sls.c sls_run.c sls_stream.c stack.c writeback.c)
target_sources(formats PRIVATE cms_dump.c cms_raw.c)
target_include_directories(formats PUBLIC ${PROJECT_SOURCE_DIR}/client/include)
target_link_libraries(formats PUBLIC m
  PRIVATE PkgConfig::hdf5 PkgConfig::jansson PkgConfig::lz4 PkgConfig::png PkgConfig::zmq Threads::Threads)
# A program loads only the libraries of the formats that it uses.
target_link_options(formats INTERFACE LINKER:--as-needed)
set_source_files_properties(array.c preview.c PROPERTIES COMPILE_OPTIONS -O3)
