// Turns SIGINT, SIGTERM and SIGHUP into a request to stop, so that a command can end tidily.
#pragma once

namespace snaptrace {

// The second signal of a kind has its usual effect. SIGHUP stays ignored under nohup.
void catch_interrupts();

// The signal that came, or zero.
int interrupt();

}  // namespace snaptrace
