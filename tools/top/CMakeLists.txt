find_library(NCURSES_LIBRARY ncursesw REQUIRED)
find_library(TINFO_LIBRARY tinfo REQUIRED)
target_sources(snaptrace PRIVATE board.cpp interface.cpp overview.cpp pages.cpp screen.cpp)
target_link_libraries(snaptrace PRIVATE ${NCURSES_LIBRARY} ${TINFO_LIBRARY})
