// A program that runs beside us and is never waited for.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

namespace snaptrace {

class Background {
 public:
  enum class Fate { kKill, kLeave };  // if it outlives this object

  // It reads nothing, writes both streams to `output`, and has a session of its own, out of the terminal's
  // reach. `variables` are NAME=VALUE, and take the place of ours. Throws Error if it cannot start.
  Background(std::vector<std::string> command, std::vector<std::string> variables, int output, Fate fate);
  Background(const Background&) = delete;
  Background& operator=(const Background&) = delete;
  ~Background();

  // Its exit status, as a shell gives it, once it has ended.
  std::optional<int> status();

 private:
  pid_t pid_ = 0;
  Fate fate_;
  std::optional<int> status_;
};

}  // namespace snaptrace
