# `snaptrace run` looks for the Python package beside the recorder.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/lib/snaptrace)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/python ${PROJECT_BINARY_DIR}/lib/snaptrace/python SYMBOLIC)

target_sources(tools_output PRIVATE tensor_text.cpp)
