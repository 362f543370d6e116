// The words of `oom`.
#include <fmt/format.h>

#include "tools/render/findings/wording.h"
#include "tools/render/keepers.h"
#include "tools/render/names.h"
#include "tools/render/printable.h"
#include "tools/render/units.h"

namespace snaptrace {
namespace {

std::string advise(const Subject& s, const OomEvidence& e) {
  using Cause = OomEvidence::Cause;
  switch (e.cause) {
    case Cause::kLargerThanGpu:
      return "This one request is larger than the whole GPU. Check the shapes on this line, for a broadcast "
             "that was not meant, or compute the result in chunks.";
    case Cause::kOtherProcesses: return "Other processes had the memory: see the crowded finding.";
    case Cause::kLeak:
    case Cause::kCycle:
      return fmt::format("Fix the {} at {} first: a smaller batch would only put this off.",
                         e.cause == Cause::kLeak ? "leak" : "cycle", s.place(e.culprit));
    case Cause::kReserved:
      return "The pool had reserved enough, but could not use it here: see the reserved finding.";
    case Cause::kFragmentation:
      return "There was enough free memory, but not in one piece: see the fragmentation finding.";
    case Cause::kMemoryFraction:
      return fmt::format(
          "The GPU had {} free, and PyTorch's own limit of {} refused this. Raise "
          "set_per_process_memory_fraction, or per_process_memory_fraction in PYTORCH_CUDA_ALLOC_CONF, or "
          "hold less.",
          size_text(e.device_free), size_text(e.limit));
    case Cause::kUnseen:
      return fmt::format(
          "This process left {} of the GPU free. Look in {} for other processes, and in the program "
          "for a limit such as set_per_process_memory_fraction.",
          size_text(e.device_free), smi_name(s.frames.trace()));
    case Cause::kLargeRequest:
      return "The request is larger than all that was held. Compute this line's result in chunks, or on a "
             "smaller batch, or in a narrower type.";
    case Cause::kHeldBlocks:
      return "Free or shrink what the largest lines hold before this request, or work on the data in pieces.";
    case Cause::kOutsidePool:
      return "Much of the GPU is held outside PyTorch: `snaptrace report --at oom --heap device --by "
             "library` shows by whom.";
    case Cause::kActivations:
      return fmt::format(
          "Activations hold {}%. Use a smaller batch with gradient accumulation, activation checkpointing or "
          "autocast; if no backward pass follows, run under torch.no_grad().",
          percent(e.activations, e.held));
    case Cause::kModelState:
      return fmt::format(
          "Parameters, gradients and optimizer state hold {}%, so a smaller batch will gain little. Use "
          "bfloat16 or a leaner optimizer, or shard them with FSDP.",
          percent(e.model_state, e.held));
    case Cause::kOtherTensors: break;
  }
  return "Start with the largest lines: delete their tensors once they are used, or keep them on the host "
         "and move a batch at a time.";
}

constexpr std::array kPhaseNames = {"",          "loading",    "forward",   "backward",
                                    "optimizer", "evaluation", "generation"};

std::string standing_text(const Standing& s) {
  using Phase = Standing::Phase;
  std::string text;
  if (const std::optional<TensorType>& type = s.request.type) {
    const std::string role =
        s.request.role == Role::kNone ? "" : fmt::format("the {}, ", role_name(s.request.role));
    text = fmt::format(" That was for {}{} [{}].", role, shortened(type->dtype, 24),
                       shortened(fmt::format("{}", fmt::join(type->shape, ", ")), 60));
  }
  if (s.phase == Phase::kUnknown) return text;
  const char* name = kPhaseNames.at(raw(s.phase));
  text += s.phase == Phase::kLoading ? " It came while loading the model"
          : s.phase == Phase::kOptimizer
              ? fmt::format(" It came in the optimizer's update of step {}", number_text(s.step))
          : s.phase < Phase::kOptimizer
              ? fmt::format(" It came in the {} pass of step {}", name, number_text(s.step))
              : fmt::format(" It came during {}", name);
  if (s.module.find_first_not_of("0123456789") != s.module.npos && !s.module.starts_with('('))
    text += ", in " + module_name(s.module);
  if (s.layers > 0) text += fmt::format(", after {} of {} layers", s.layers_passed, s.layers);
  if (s.short_by == Bytes{}) return text + '.';
  return text + fmt::format(". By an estimate, the GPU is at least {} short for the whole step.",
                            size_text(s.short_by));
}

}  // namespace

FindingWords word(const Subject& s, const OomEvidence& e) {
  std::string text = fmt::format("{} asked for {} of {}, and was refused. {} was in use", s.place(), s.size(),
                                 s.heap(), size_text(e.held));
  if (e.reserved != Bytes{}) text += fmt::format(", of {} reserved", size_text(e.reserved));
  if (e.outside != Bytes{}) text += fmt::format(", and {} more outside it", size_text(e.outside));
  if (e.limit != Bytes{}) text += fmt::format(", under a limit of {}", size_text(e.limit));
  if (e.overhead != Bytes{})
    text += fmt::format("; the context and the driver had {}", size_text(e.overhead));
  if (e.capacity != Bytes{}) text += fmt::format("; the GPU has {}", size_text(e.capacity));
  if (e.capacity == Bytes{} && e.device_free != Bytes{})
    text += fmt::format("; the GPU had {} free", size_text(e.device_free));
  text += '.' + standing_text(e.standing);
  text += e.recovered ? " The program recovered, and went on allocating."
                      : " The program did not recover: it allocated no more.";
  using Cause = OomEvidence::Cause;
  const bool guess = e.cause == Cause::kLargeRequest || e.cause >= Cause::kActivations;
  const bool has_fix = !s.finding.fixes.empty();
  if (e.oom_count > 1) text += fmt::format(" It ran out {} in all.", count_text(e.oom_count, "time"));
  return {.message = text,
          .advice = guess && has_fix ? change_text(s.frames, s.finding.fixes[0]) : advise(s, e),
          .facts = {{"requested_bytes", s.finding.bytes},
                    {"held_bytes", e.held},
                    {"reserved_bytes", e.reserved},
                    {"outside_bytes", e.outside},
                    {"overhead_bytes", e.overhead},
                    {"capacity_bytes", e.capacity},
                    {"limit_bytes", e.limit},
                    {"recovered", e.recovered},
                    {"oom_count", e.oom_count},
                    {"phase", kPhaseNames.at(raw(e.standing.phase))},
                    {"step", e.standing.step},
                    {"module", e.standing.module},
                    {"layers_passed", uint64_t{e.standing.layers_passed}},
                    {"layers", uint64_t{e.standing.layers}},
                    {"estimated_short_bytes", e.standing.short_by}},
          .shares_title = "held at that moment",
          .fixes_say_it = guess || e.cause == Cause::kLargerThanGpu ||
                          (e.cause >= Cause::kReserved && e.cause <= Cause::kFragmentation)};
}

}  // namespace snaptrace
