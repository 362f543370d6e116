snaptrace_unit_test(proto_test SOURCES encode_test.cpp keeper_path_test.cpp limits_test.cpp recover_test.cpp LIBRARIES proto)

if(SNAPTRACE_FUZZ)
  add_subdirectory(fuzz)
endif()
