find_package(CLI11 REQUIRED)
find_package(ZLIB REQUIRED)

add_executable(fashion_mnist fashion_mnist/main.cpp fashion_mnist/idx.cpp)
reel_compile_options(fashion_mnist)
set_target_properties(fashion_mnist PROPERTIES COMPILE_WARNING_AS_ERROR ${REEL_WERROR})
target_include_directories(fashion_mnist PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(fashion_mnist PRIVATE reel::reel fmt::fmt CLI11::CLI11 ZLIB::ZLIB)
