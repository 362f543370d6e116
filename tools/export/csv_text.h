// Untrusted text as a cell of RFC 4180 text, which no spreadsheet takes for a formula.
#pragma once

#include <string>
#include <string_view>

namespace snaptrace {

std::string csv_text(std::string_view untrusted);

}  // namespace snaptrace
