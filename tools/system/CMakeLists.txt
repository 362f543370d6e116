# What the commands ask of the operating system.
target_sources(snaptrace PRIVATE child.cpp interrupt.cpp preload.cpp process.cpp staging_folder.cpp)
