# A stand-in for the CUDA back end that needs no GPU and no toolkit: the same .cu files, compiled as C++ against the
# headers in include/. It checks logic and CUDA's rules, not races or speed, and is never installed.
find_package(Boost 1.74 CONFIG QUIET COMPONENTS context)
if(NOT Boost_FOUND)
  message(STATUS "Reel: Boost.Context was not found, so the CUDA kernels are not simulated")
  return()
endif()
if(REEL_SANITIZE)
  return() # The sanitizers cannot follow a switch of stacks.
endif()

# A file here replaces the back end's file of the same stem.
file(GLOB stand_ins CONFIGURE_DEPENDS *.cpp)
set(kernels ${REEL_CUDA_SOURCES})
foreach(stand_in IN LISTS stand_ins)
  cmake_path(GET stand_in STEM stem)
  list(FILTER kernels EXCLUDE REGEX "/${stem}\\.cu$")
endforeach()
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX)
# A GPU faults on a misaligned access, which x86 would forgive.
set_source_files_properties(${kernels} PROPERTIES
  COMPILE_OPTIONS "-O1;-fsanitize=alignment;-fsanitize-undefined-trap-on-error")

add_library(reel_cuda_simulator MODULE ${kernels} ${stand_ins})
reel_library_options(reel_cuda_simulator)
target_compile_options(reel_cuda_simulator PRIVATE -Wno-unknown-pragmas -fno-strict-aliasing)
target_include_directories(reel_cuda_simulator BEFORE PRIVATE include)
target_link_libraries(reel_cuda_simulator PRIVATE reel Boost::context)
target_link_options(reel_cuda_simulator PRIVATE LINKER:--no-undefined)
set_target_properties(reel_cuda_simulator PROPERTIES
  OUTPUT_NAME reel_cuda
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/simulator)

# The kernels' own tests again, with the 64-bit offsets that otherwise only huge tensors reach.
add_test(NAME cuda.simulated.wide_offsets COMMAND reel_tests [cuda]~[.])
set_tests_properties(cuda.simulated.wide_offsets PROPERTIES ENVIRONMENT
  "REEL_TEST_DEVICE=cuda;REEL_CUDA_LIBRARY=$<TARGET_FILE:reel_cuda_simulator>;REEL_CUDA_WIDE_OFFSETS=1")
