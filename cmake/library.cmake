# libreel.so: every layer but the CUDA back end.
find_package(fmt 9 REQUIRED)
find_package(hwy 1.0 REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
# Debian's package file for oneDNN asks for OpenCL's headers, which Reel does not need.
find_path(REEL_DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.h REQUIRED)
find_library(REEL_DNNL_LIBRARY dnnl REQUIRED)
# The OpenMP build shares Reel's threads; the default one would start a second pool.
find_path(REEL_CBLAS_INCLUDE_DIR cblas.h PATH_SUFFIXES openblas-openmp openblas REQUIRED)
find_library(REEL_CBLAS_LIBRARY NAMES openblaso openblas PATH_SUFFIXES openblas-openmp REQUIRED)
find_package(Threads REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)
# Debian's package file for libzip asks for its command-line tools.
find_path(REEL_ZIP_INCLUDE_DIR zip.h REQUIRED)
find_library(REEL_ZIP_LIBRARY zip REQUIRED)
find_path(REEL_DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)

set(sources "")
foreach(layer core cpu autograd ops check io inspect program nn)
  file(GLOB layer_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/reel/${layer}/*.cpp)
  list(APPEND sources ${layer_sources})
endforeach()

add_library(reel SHARED ${sources})
add_library(reel::reel ALIAS reel)
reel_library_options(reel)
set_target_properties(reel PROPERTIES
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  INSTALL_RPATH_USE_LINK_PATH ON)
target_compile_features(reel PUBLIC cxx_std_23)
target_include_directories(reel PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_include_directories(reel SYSTEM PRIVATE
  ${REEL_DNNL_INCLUDE_DIR} ${REEL_CBLAS_INCLUDE_DIR} ${REEL_ZIP_INCLUDE_DIR} ${REEL_DLPACK_INCLUDE_DIR})
target_link_libraries(reel PRIVATE
  fmt::fmt hwy::hwy OpenMP::OpenMP_CXX ${REEL_DNNL_LIBRARY} ${REEL_CBLAS_LIBRARY} ${CMAKE_DL_LIBS}
  Threads::Threads nlohmann_json::nlohmann_json ZLIB::ZLIB ${REEL_ZIP_LIBRARY})

# Parsing these would be half of the compile time of most files.
target_precompile_headers(reel PRIVATE
  <algorithm> <array> <atomic> <cmath> <complex> <functional> <map> <memory> <mutex> <numeric> <optional> <span> <string>
  <unordered_map> <variant> <vector> <fmt/format.h>)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  target_precompile_headers(reel PRIVATE <immintrin.h>)
endif()

# Each target multiplies the kernels' compile time: keep AVX-512, AVX2, NEON and the portable fallback.
target_compile_definitions(reel PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
file(GLOB kernels ${PROJECT_SOURCE_DIR}/src/reel/cpu/*.cpp)
if(REEL_SANITIZE MATCHES address)
  # Guarding the scope of every inlined vector would make these several times as slow to compile.
  set_source_files_properties(${kernels} PROPERTIES COMPILE_OPTIONS -fno-sanitize-address-use-after-scope)
endif()
if(REEL_NATIVE)
  try_run(status compiled SOURCES ${CMAKE_CURRENT_LIST_DIR}/best_target.cpp LINK_LIBRARIES hwy::hwy
    RUN_OUTPUT_VARIABLE best NO_CACHE)
  if(compiled AND best)
    set_source_files_properties(${kernels} PROPERTIES
      COMPILE_DEFINITIONS "HWY_COMPILE_ONLY_STATIC;HWY_BASELINE_TARGETS=${best}")
  endif()
endif()
