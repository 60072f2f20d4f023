# libreel_cuda.so: the CUDA back end, which libreel.so loads on first use.
file(GLOB REEL_CUDA_SOURCES CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/reel/cuda/*.cu)

if(NOT REEL_CUDA)
  return()
endif()
if(REEL_CUDA STREQUAL "AUTO")
  include(CheckLanguage)
  check_language(CUDA)
  find_package(CUDAToolkit 13 QUIET)
  if(NOT CMAKE_CUDA_COMPILER OR NOT CUDAToolkit_FOUND OR NOT TARGET CUDA::cublas)
    message(STATUS "Reel: no working nvcc 13 or later with cuBLAS was found, so the CUDA back end is left out. "
                   "If nvcc refuses this GCC, name an older one in the environment variable CUDAHOSTCXX.")
    return()
  endif()
endif()

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 90) # Machine code for Hopper, and PTX for later cards.
endif()
enable_language(CUDA)
find_package(CUDAToolkit 13 REQUIRED)

add_library(reel_cuda MODULE ${REEL_CUDA_SOURCES})
reel_library_options(reel_cuda)
set_target_properties(reel_cuda PROPERTIES
  CUDA_STANDARD 20 # The newest that nvcc 13.0 has, so the headers keep to it.
  CUDA_RUNTIME_LIBRARY Static
  CUDA_VISIBILITY_PRESET hidden
  INSTALL_RPATH $ORIGIN
  INSTALL_RPATH_USE_LINK_PATH ON)
target_link_libraries(reel_cuda PRIVATE reel CUDA::cublas)
# A program may have a CUDA runtime of its own, whose symbols must not mix with this one's.
target_link_options(reel_cuda PRIVATE LINKER:--exclude-libs,ALL)
# Diagnostic 186 objects to `x < 0` in a formula that also serves unsigned numbers.
target_compile_options(reel_cuda PRIVATE
  --expt-relaxed-constexpr --diag-suppress=186 -Xptxas=--warn-on-spills -Xcompiler=-Wall,-Wextra)
# As on the CPU, only an explicit fma fuses. Random numbers then have the same bits on both devices, and a formula
# rounds the same way in every kernel that evaluates it.
target_compile_options(reel_cuda PRIVATE --fmad=false)
