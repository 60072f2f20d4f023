# A user's project.
cmake_minimum_required(VERSION 4.4)
project(user LANGUAGES CXX)
find_package(reel REQUIRED)
add_executable(user main.cpp)
target_link_libraries(user PRIVATE reel::reel)
