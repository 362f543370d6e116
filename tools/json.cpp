// Commas, and the escaping of text.
#include "tools/json.h"

#include <nlohmann/json.hpp>

namespace snaptrace {

JsonWriter& JsonWriter::key(std::string_view name) {
  value(name);
  out_ += ':';
  return *this;
}

void JsonWriter::value(std::string_view text) {
  verbatim(nlohmann::json(text).dump(-1, ' ', true, nlohmann::json::error_handler_t::replace));
}

void JsonWriter::verbatim(std::string_view json) {
  if (!out_.empty() && out_.back() != '{' && out_.back() != '[' && out_.back() != ':') out_ += ',';
  out_ += json;
}

}  // namespace snaptrace
