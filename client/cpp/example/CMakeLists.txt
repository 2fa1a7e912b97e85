cmake_minimum_required(VERSION 3.25)
project(StarfeedExample LANGUAGES CXX)

find_package(Starfeed REQUIRED)
add_executable(read_batches read_batches.cc)
target_link_libraries(read_batches PRIVATE Starfeed::client)
