# What `top` and `track` share.
target_sources(snaptrace PRIVATE job.cpp process_tree.cpp status.cpp)
