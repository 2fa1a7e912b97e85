set(stem ${CMAKE_CURRENT_BINARY_DIR}/starfeed/v1/starfeed)
set(plugin $<TARGET_FILE:gRPC::grpc_cpp_plugin>)
if(CMAKE_CROSSCOMPILING)
  find_program(HOST_GRPC_PLUGIN grpc_cpp_plugin REQUIRED)
  set(plugin ${HOST_GRPC_PLUGIN})
endif()
add_custom_command(
  OUTPUT ${stem}.pb.cc ${stem}.pb.h ${stem}.grpc.pb.cc ${stem}.grpc.pb.h
  COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out ${CMAKE_CURRENT_BINARY_DIR}
          --grpc_out ${CMAKE_CURRENT_BINARY_DIR}
          --plugin=protoc-gen-grpc=${plugin} starfeed/v1/starfeed.proto
  DEPENDS starfeed/v1/starfeed.proto)

add_library(starfeed_proto STATIC ${stem}.pb.cc ${stem}.grpc.pb.cc)
target_link_libraries(starfeed_proto PUBLIC protobuf::libprotobuf gRPC::grpc++)
target_include_directories(starfeed_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
