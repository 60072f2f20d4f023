# Installs the libraries, the public headers and a CMake package.
include(CMakePackageConfigHelpers)

install(TARGETS reel EXPORT reel-targets LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
if(TARGET reel_cuda)
  install(TARGETS reel_cuda LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()

# A header is public if one of these leads to it.
set(waiting reel/reel.h reel/fmt.h reel/check/catch2.h)
set(public "")
while(waiting)
  list(POP_FRONT waiting header)
  if(header IN_LIST public)
    continue()
  endif()
  list(APPEND public ${header})
  cmake_path(GET header PARENT_PATH folder)
  install(FILES ${PROJECT_SOURCE_DIR}/src/${header} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/${folder})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${header})
  file(STRINGS ${PROJECT_SOURCE_DIR}/src/${header} includes REGEX "^#include <reel/")
  list(TRANSFORM includes REPLACE "^#include <([^>]+)>.*" "\\1")
  list(APPEND waiting ${includes})
endwhile()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/reel)
install(EXPORT reel-targets NAMESPACE reel:: FILE reel-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(reel-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/reel-config-version.cmake DESTINATION ${package_folder})
