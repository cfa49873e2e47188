include(GNUInstallDirs)

install(TARGETS penstock COMPONENT program)
install(FILES ../README.md ../CHANGELOG.md ../LICENSE TYPE DOC COMPONENT program)
install(DIRECTORY ../docs TYPE DOC COMPONENT program)
install(FILES ../config/penstock.example.yaml ../config/penstock.schema.json
        DESTINATION ${CMAKE_INSTALL_DATADIR}/penstock COMPONENT program)

# The unit names the program by its full path, which is known only when it is installed.
install(CODE "
  set(bin \"\${CMAKE_INSTALL_PREFIX}/${CMAKE_INSTALL_BINDIR}\")
  if(CMAKE_INSTALL_PREFIX MATCHES \"/_CPack_Packages/.*/DEB/\")
    set(bin /usr/bin)
  elseif(CMAKE_INSTALL_PREFIX MATCHES \"/_CPack_Packages/\")
    set(bin /usr/local/bin)
  endif()
  configure_file(${CMAKE_CURRENT_SOURCE_DIR}/penstock.service.in ${CMAKE_CURRENT_BINARY_DIR}/penstock.service @ONLY)"
  COMPONENT program)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/penstock.service DESTINATION lib/systemd/system COMPONENT program)

# A tarball has no package manager behind it, so it carries the libraries that a bare system lacks.
set_target_properties(penstock PROPERTIES INSTALL_RPATH "$ORIGIN/../lib/penstock")
target_link_options(penstock PRIVATE LINKER:--disable-new-dtags)
install(CODE [[
  file(GET_RUNTIME_DEPENDENCIES EXECUTABLES $<TARGET_FILE:penstock> RESOLVED_DEPENDENCIES_VAR linked
       PRE_EXCLUDE_REGEXES "^(ld-linux.*|lib(c|m|gcc_s|stdc\\+\\+)\\.so.*)$")
  file(INSTALL ${linked} DESTINATION ${CMAKE_INSTALL_PREFIX}/lib/penstock FOLLOW_SYMLINK_CHAIN)]]
  COMPONENT libraries EXCLUDE_FROM_ALL)
install(CODE "execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND \"${PROJECT_SOURCE_DIR}/scripts/licences\"
  \"$<TARGET_FILE:penstock>\" \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${CMAKE_INSTALL_DOCDIR}/licences\")"
  COMPONENT libraries EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_CONTACT "The Penstock authors")
set(CPACK_PACKAGE_FILE_NAME penstock-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_SOURCE_DIR}/per_generator.cmake)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "ca-certificates, tzdata")
include(CPack)
