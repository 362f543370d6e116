target_sources(snaptrace PRIVATE alerts.cpp nvml_source.cpp records.cpp trace_source.cpp)
