# This test needs Python packages, so CTest runs it only when given `-C python`. The script `run` beside it does both.
add_executable(reel_exchange EXCLUDE_FROM_ALL exchange.cpp)
reel_compile_options(reel_exchange)
target_link_libraries(reel_exchange PRIVATE reel)
add_test(NAME python CONFIGURATIONS python
  COMMAND ${PROJECT_BINARY_DIR}/python/bin/python ${CMAKE_CURRENT_SOURCE_DIR}/check.py $<TARGET_FILE:reel_exchange>)
