# One executable holds every test. CTest runs it once for each way that the kernels can run.
find_package(Catch2 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)

set(REEL_TEST_FILES "." CACHE STRING "Build only the test files whose paths match this regular expression")
file(GLOB sources CONFIGURE_DEPENDS */*_test.cpp ops/table/*.cpp)
list(FILTER sources INCLUDE REGEX "${REEL_TEST_FILES}")
file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
list(APPEND sources ${support})
if(NOT REEL_EXAMPLES)
  list(FILTER sources EXCLUDE REGEX "/examples/[^/]*$")
endif()

# The cases are compiled in, so that the executable needs no file beside it.
file(READ indexing/cases.jsonl cases)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS indexing/cases.jsonl)
file(CONFIGURE OUTPUT indexing_cases.inc CONTENT "R\"(@cases@)\"\n" @ONLY)
file(READ nn/checkpoint_v1.safetensors checkpoint HEX)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS nn/checkpoint_v1.safetensors)
string(REGEX REPLACE "(..)" "'\\\\x\\1'," checkpoint "${checkpoint}")
file(CONFIGURE OUTPUT checkpoint_v1.inc CONTENT "@checkpoint@\n" @ONLY)

add_executable(reel_tests ${sources})
reel_compile_options(reel_tests)
target_include_directories(reel_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(reel_tests SYSTEM PRIVATE ${REEL_DLPACK_INCLUDE_DIR})
set_source_files_properties(indexing/cases_test.cpp nn/checkpoint_test.cpp
  PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(reel_tests PRIVATE reel Catch2::Catch2 fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
if(REEL_EXAMPLES)
  target_link_libraries(reel_tests PRIVATE example_parts)
endif()
# The time goes into libreel, and the optimizer is slow on Catch2's macros.
target_compile_options(reel_tests PRIVATE -O0)
target_precompile_headers(reel_tests PRIVATE support/test.h)
set_source_files_properties(support/main.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON) # It configures Catch2 first.
# bin/ and lib/ can be copied to a machine with a GPU.
set_target_properties(reel_tests PROPERTIES BUILD_RPATH_USE_ORIGIN ON)

# Only the executable knows which instruction sets this machine has, so CTest asks it.
file(GENERATE OUTPUT instruction_sets.cmake INPUT instruction_sets.cmake.in)
set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${CMAKE_CURRENT_BINARY_DIR}/instruction_sets.cmake)

add_subdirectory(io/python)
if(REEL_EXAMPLES)
  add_subdirectory(examples/transformers)
endif()

add_subdirectory(simulator)
if(TARGET reel_cuda_simulator)
  add_test(NAME cuda.simulated COMMAND reel_tests)
  set_tests_properties(cuda.simulated PROPERTIES
    ENVIRONMENT "REEL_TEST_DEVICE=cuda;REEL_CUDA_LIBRARY=$<TARGET_FILE:reel_cuda_simulator>")
endif()

add_test(NAME cuda.gpu COMMAND reel_tests --skip-without-device)
set_tests_properties(cuda.gpu PROPERTIES ENVIRONMENT "REEL_TEST_DEVICE=cuda" SKIP_RETURN_CODE 77)

# A sanitized library needs sanitized programs.
if(NOT REEL_SANITIZE)
  add_test(NAME package COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package/run ${PROJECT_BINARY_DIR} ${CMAKE_CXX_COMPILER})
  set_tests_properties(package PROPERTIES ENVIRONMENT "CMAKE_GENERATOR=${CMAKE_GENERATOR}")
endif()
