# What `cmake --install` puts where. Each component is one Debian package: programs, library, development.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# Installs TEMPLATE without its .in. It is filled in at install time, because `--prefix` can still move
# @prefix@, @bindir@, @libdir@ and @includedir@ then.
function(gpujob_install_template template destination component)
  cmake_path(GET template STEM LAST_ONLY name)
  set(filled ${PROJECT_BINARY_DIR}/install/${name})
  install(CODE "
    set(version [[${PROJECT_VERSION}]])
    set(bindir [[${CMAKE_INSTALL_BINDIR}]])
    set(libdir [[${CMAKE_INSTALL_LIBDIR}]])
    set(includedir [[${CMAKE_INSTALL_INCLUDEDIR}]])
    get_filename_component(prefix \"\${CMAKE_INSTALL_PREFIX}/\" ABSOLUTE BASE_DIR \"\${CMAKE_CURRENT_BINARY_DIR}\")
    foreach(folder bindir libdir includedir)
      cmake_path(ABSOLUTE_PATH \${folder} BASE_DIRECTORY \"\${prefix}\")
    endforeach()
    configure_file([[${PROJECT_SOURCE_DIR}/${template}]] [[${filled}]] @ONLY)"
    COMPONENT ${component})
  install(FILES ${filled} DESTINATION ${destination} COMPONENT ${component})
endfunction()

# One folder, because gpuctl looks for the others beside itself.
set(installed_programs gpujobd gpuctl gpuctl-jungfrau gpujob-bench)
install(TARGETS ${installed_programs} COMPONENT programs)
# CMake would otherwise pad their search path with an empty entry, which means the current folder.
set_target_properties(${installed_programs} PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)
install(DIRECTORY docs/ TYPE DOC COMPONENT programs)

# Nothing goes to /etc, where it could replace the administrator's settings.
gpujob_install_template(deploy/systemd/gpujob.service.in lib/systemd/system programs)
install(FILES deploy/systemd/gpujob.socket DESTINATION lib/systemd/system COMPONENT programs)
install(FILES deploy/systemd/gpujob.sysusers DESTINATION lib/sysusers.d RENAME gpujob.conf COMPONENT programs)
install(FILES deploy/gpujobd.json DESTINATION ${CMAKE_INSTALL_DATADIR}/gpujob COMPONENT programs)

set(programs gpuctl gpujobd)
set(sections 1 8)
foreach(program section IN ZIP_LISTS programs sections)
  install(FILES deploy/completion.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
    RENAME ${program} COMPONENT programs)
  if(CMAKE_CROSSCOMPILING)
    continue() # A manual page is made by running its program.
  endif()
  set(tools ${PROJECT_SOURCE_DIR}/deploy/man)
  set(page ${program}.${section})
  add_custom_command(OUTPUT ${page}
    COMMAND ${tools}/generate ${tools}/${page}.in $<TARGET_FILE:${program}> ${PROJECT_VERSION} ${page}
    DEPENDS ${program} gpujob-bench ${tools}/generate ${tools}/roff.awk ${tools}/${page}.in VERBATIM)
  add_custom_target(${program}-manual ALL DEPENDS ${page})
  install(FILES ${PROJECT_BINARY_DIR}/${page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section} COMPONENT programs)
endforeach()
foreach(page gpuctl-jungfrau.1 gpujob-bench.1)
  install(FILES deploy/man/see-gpuctl.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 RENAME ${page} COMPONENT programs)
endforeach()

install(TARGETS gpujob EXPORT gpujob
  LIBRARY COMPONENT library NAMELINK_COMPONENT development
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS gpujob_static COMPONENT development)
install(FILES client/include/gpujob.h TYPE INCLUDE COMPONENT development)
install(FILES kernels/kernel.h kernels/plugin.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/gpujob COMPONENT development)
install(DIRECTORY client/examples/plugin DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples COMPONENT development)
install(DIRECTORY client/examples/ DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples COMPONENT development
  USE_SOURCE_PERMISSIONS FILES_MATCHING PATTERN *.c PATTERN *.py PATTERN __pycache__ EXCLUDE)
gpujob_install_template(cmake/gpujob.pc.in ${CMAKE_INSTALL_LIBDIR}/pkgconfig development)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/gpujob)
install(EXPORT gpujob NAMESPACE gpujob:: FILE gpujob-targets.cmake DESTINATION ${package} COMPONENT development)
write_basic_package_version_file(gpujob-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/gpujob-config.cmake ${PROJECT_BINARY_DIR}/gpujob-config-version.cmake
  cmake/Cuda.cmake cmake/Kernels.cmake cmake/Plugin.cmake cmake/embed.c.in DESTINATION ${package} COMPONENT development)

# The wheel. The package has a daemon of its own, since no rule leads from every installation to its scripts.
if(SKBUILD)
  install(TARGETS gpujob-python gpujobd DESTINATION gpujob COMPONENT python)
  install(TARGETS gpujobd gpuctl gpuctl-jungfrau gpujob-bench DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
endif()
