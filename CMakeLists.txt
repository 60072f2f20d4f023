cmake_minimum_required(VERSION 4.4)
project(reel VERSION 0.1.0 DESCRIPTION "An eager autograd runtime for C++" LANGUAGES CXX)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "Reel needs GCC 16 or later, but ${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_VERSION}. "
                      "Name another in the environment variable CXX, and configure a new build folder.")
endif()

set(REEL_CUDA AUTO CACHE STRING "Build the CUDA back end: AUTO (if nvcc is found), ON or OFF")
set_property(CACHE REEL_CUDA PROPERTY STRINGS AUTO ON OFF)
option(REEL_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(REEL_NATIVE "Build the CPU kernels only for this machine's best instruction set, in half the time" OFF)
option(REEL_WERROR "Treat compiler warnings in Reel's sources as errors" OFF)
set(REEL_SANITIZE "" CACHE STRING "Sanitizers to build with, as -fsanitize takes them")

if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_TESTING "Build the tests" ON)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
  endif()
endif()

# libreel.so looks for the CUDA back end beside itself.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF) # There are none, and ccache cannot follow the scan.

include(GNUInstallDirs)
include(cmake/compiler.cmake)
include(cmake/library.cmake)
include(cmake/cuda.cmake)
include(cmake/install.cmake)

if(REEL_EXAMPLES)
  add_subdirectory(examples)
endif()
if(PROJECT_IS_TOP_LEVEL AND BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
