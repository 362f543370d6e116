add_library(analysis STATIC caveats.cpp frames.cpp groups.cpp origin.cpp replay.cpp summary.cpp)
target_link_libraries(analysis PUBLIC proto)
