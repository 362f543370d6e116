# What `top` and `track` share.
target_sources(snaptrace PRIVATE background.cpp interrupt.cpp job.cpp process_tree.cpp status.cpp)
