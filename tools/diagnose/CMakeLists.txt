target_sources(snaptrace PRIVATE bundle.cpp)
target_sources(tools_output PRIVATE findings.cpp)
