# Writing needs no libprotobuf, so that the recorder can link it.
add_library(proto_write STATIC format.cpp keeper_path.cpp shared_ring.cpp write/encode.cpp)
target_include_directories(proto_write SYSTEM PRIVATE ${PROTOZERO_INCLUDE} ${XXHASH_INCLUDE})
target_link_libraries(proto_write PUBLIC base ledger ${ZSTD_STATIC})
if(SNAPTRACE_RECORDER_ONLY)
  return()
endif()

set(generated ${PROJECT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${generated}/proto/trace.pb.cc ${generated}/proto/trace.pb.h
  COMMAND ${CMAKE_COMMAND} -E make_directory ${generated}
  COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} --cpp_out ${generated} proto/trace.proto
  DEPENDS trace.proto)

add_library(proto STATIC ${generated}/proto/trace.pb.cc keeper_keys.cpp torch_allocator.cpp)
snaptrace_folders(proto read snapshot)
target_include_directories(proto SYSTEM PUBLIC ${generated})
target_link_libraries(proto PUBLIC proto_write protobuf::libprotobuf-lite fmt::fmt PRIVATE ZLIB::ZLIB)
