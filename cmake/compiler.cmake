# Gives one of Reel's own targets its warnings and sanitizers. Nothing here reaches a target that links Reel.
function(reel_compile_options target)
  set(options -Wall -Wextra -Wshadow)
  if(REEL_SANITIZE)
    list(APPEND options -fsanitize=${REEL_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    target_link_options(${target} PRIVATE -fsanitize=${REEL_SANITIZE})
  endif()
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${options}>")
  target_compile_features(${target} PRIVATE cxx_std_23)
endfunction()

# The same, with what the shipped libraries need on top.
function(reel_library_options target)
  reel_compile_options(${target})
  # Only an explicit fma fuses, so that a formula rounds the same way in a loop's body and in its tail.
  # The next two change no result: they let loops with sqrt or a comparison vectorize.
  set(options -ffp-contract=off -fno-math-errno -fno-trapping-math -fno-semantic-interposition -fno-plt)
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${options}>")
  target_link_options(${target} PRIVATE LINKER:-Bsymbolic-functions)
  set_target_properties(${target} PROPERTIES
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON
    COMPILE_WARNING_AS_ERROR ${REEL_WERROR})
endfunction()
