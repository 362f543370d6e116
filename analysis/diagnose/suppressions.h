// The findings that a user has declared to be fine.
#pragma once

#include "analysis/diagnose/finding.h"

namespace snaptrace {

class Suppressions {
 public:
  // Adds a file's rules, one a line: PATTERN for a leak, or KIND:PATTERN. Throws Error, naming the line.
  void read(const std::string& path);

  bool empty() const { return rules_.empty(); }
  // True if a rule matches the function, file, FILE:LINE or library of any frame.
  bool covers(FindingKind kind, const Frames& frames, StackId stack) const;

 private:
  struct Rule {
    FindingKind kind{};
    std::string glob;
    uint32_t line = 0;  // if not 0, the glob is of a file
  };
  std::vector<Rule> rules_;
};

}  // namespace snaptrace
