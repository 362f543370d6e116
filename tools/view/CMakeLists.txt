file(GLOB page CONFIGURE_DEPENDS page/*)
add_custom_command(OUTPUT page_template.cpp DEPENDS embed.cmake ${page}
  COMMAND ${CMAKE_COMMAND} -D PAGE=${CMAKE_CURRENT_SOURCE_DIR}/page -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake)
add_library(view_template STATIC ${CMAKE_CURRENT_BINARY_DIR}/page_template.cpp)

target_sources(snaptrace PRIVATE history.cpp layout.cpp page.cpp process_json.cpp site_table.cpp
  tensor_kinds.cpp)
target_link_libraries(snaptrace PRIVATE view_template)
