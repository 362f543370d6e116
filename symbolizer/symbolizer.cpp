// Adds functions, lines and source text to a trace.
#include "symbolizer/symbolizer.h"

namespace snaptrace {

class BinaryCache {};

Symbolizer::Symbolizer(SymbolizeOptions options) : options_(std::move(options)) {}
Symbolizer::~Symbolizer() = default;
bool Symbolizer::symbolize(Trace&) { return false; }

}  // namespace snaptrace
