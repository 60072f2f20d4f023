# The comparison with transformers downloads a model, so it is no part of the default build: see docs/gpt.md.
add_executable(gpt_gradients EXCLUDE_FROM_ALL gradients.cpp)
reel_compile_options(gpt_gradients)
target_link_libraries(gpt_gradients PRIVATE example_parts)
add_dependencies(gpt_gradients gpt)
