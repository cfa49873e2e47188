# Writes a source file in which `function` returns the given files. Editing one of them configures the build again.
function(embed target function header)
  set(entries "")
  foreach(path IN LISTS ARGN)
    cmake_path(GET path STEM name)
    file(READ ${path} text)
    string(APPEND entries "    {\"${name}\", R\"embedded(${text})embedded\"},\n")
  endforeach()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  set(source ${CMAKE_CURRENT_BINARY_DIR}/embedded/${target}.cpp)
  file(WRITE ${source}.new "#include \"${header}\"

std::span<const penstock::config::EmbeddedFile> penstock::${function}() {
  static constexpr config::EmbeddedFile files[] = {
${entries}  };
  return files;
}
")
  file(COPY_FILE ${source}.new ${source} ONLY_IF_DIFFERENT)
  target_sources(${target} PRIVATE ${source})
endfunction()
