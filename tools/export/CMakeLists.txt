# Each NAME_format.cpp is a format.
file(GLOB formats CONFIGURE_DEPENDS *_format.cpp)
list(TRANSFORM formats REPLACE ".*/(.*)_format.cpp" "X(\\1)" OUTPUT_VARIABLE names)
list(JOIN names " " names)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/export_formats.inc CONTENT "${names}\n")
target_sources(snaptrace PRIVATE exporter.cpp history.cpp output.cpp pickle.cpp rows.cpp table.cpp ${formats})
target_include_directories(snaptrace SYSTEM PRIVATE ${PROTOZERO_INCLUDE})
target_link_libraries(snaptrace PRIVATE nlohmann_json::nlohmann_json)
