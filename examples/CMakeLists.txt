# An example is a folder with a main.cpp. Every other source here goes into one library, which the examples share and
# the tests link.
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)
find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)

file(GLOB mains CONFIGURE_DEPENDS */main.cpp)
file(GLOB parts CONFIGURE_DEPENDS */*.cpp)
list(REMOVE_ITEM parts ${mains})

add_library(example_parts STATIC ${parts})
target_include_directories(example_parts PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(example_parts PUBLIC reel::reel fmt::fmt ZLIB::ZLIB
  PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json ${UTF8PROC_LIBRARY})
# Options are read once, and the optimizer is slow on CLI11.
set_source_files_properties(common/example.cpp PROPERTIES COMPILE_OPTIONS -O0)
set(targets example_parts)

foreach(main ${mains})
  cmake_path(GET main PARENT_PATH folder)
  cmake_path(GET folder FILENAME name)
  add_executable(${name} ${main})
  target_link_libraries(${name} PRIVATE example_parts)
  if(TARGET reel_cuda)
    add_dependencies(${name} reel_cuda)
  endif()
  list(APPEND targets ${name})
endforeach()

foreach(target ${targets})
  reel_compile_options(${target})
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Werror=comma-subscript>)
  set_target_properties(${target} PROPERTIES COMPILE_WARNING_AS_ERROR ${REEL_WERROR})
endforeach()
