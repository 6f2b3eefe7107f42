// Reports a crash, and a kernel that runs for long without a call.
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>
#include <unistd.h>
#include <unwind.h>

#include "pointers.h"
#include "wire.h"

namespace npusim {
namespace {

constexpr int SIGNALS[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT, SIGPROF};
constexpr int WATCHED = sizeof SIGNALS / sizeof *SIGNALS;
constexpr int MOST_FRAMES = 24;
constexpr int TICKS_PER_SECOND = 4;

struct sigaction hosts_actions[WATCHED];
char signal_stack[1 << 16];  // The core's own may be what overflowed.
uintptr_t load_address;
int64_t records_at_tick;
int64_t silent_ticks;

// The signal, and then the addresses of the calls that led to it, innermost first.
struct Crash {
  int64_t fields[1 + MOST_FRAMES];
  int64_t count;
};

_Unwind_Reason_Code add_frame(_Unwind_Context* frame, void* report) {
  auto& crash = *static_cast<Crash*>(report);
  int interrupted = 0;
  const uintptr_t next = _Unwind_GetIPInfo(frame, &interrupted);
  crash.fields[crash.count++] = static_cast<int64_t>(next - load_address) - (interrupted ? 0 : 1);
  return crash.count > MOST_FRAMES ? _URC_END_OF_STACK : _URC_NO_REASON;
}

void on_signal(int number, siginfo_t* details, void* /*context*/) {
  static Crash crash;
  if (number == SIGSEGV && notice_fault(details->si_addr)) return;
  if (number == SIGPROF) {
    silent_ticks = records_put() == records_at_tick ? silent_ticks + 1 : 0;
    records_at_tick = records_put();
    if (silent_ticks < shared().silent_seconds * TICKS_PER_SECOND) return;
  }
  // Walking a spoilt stack can crash too, and then the first signal is the one to report.
  if (crash.count == 0) {
    crash = {{number}, 1};
    _Unwind_Backtrace(add_frame, &crash);
  }
  fflush(stdout);
  put(CRASH, last_site(), crash.fields, crash.count);
  exchange();
  _exit(1);
}

void set_ticks(suseconds_t microseconds) {
  const itimerval timer = {{0, microseconds}, {0, microseconds}};
  setitimer(ITIMER_PROF, &timer, nullptr);
}

void handle_signals(int count) {
  const stack_t stack = {signal_stack, 0, sizeof signal_stack};
  sigaltstack(&stack, nullptr);
  struct sigaction action = {};
  action.sa_sigaction = on_signal;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART | SA_NODEFER;
  sigaddset(&action.sa_mask, SIGPROF);
  for (int at = 0; at < count; ++at) sigaction(SIGNALS[at], &action, &hosts_actions[at]);
}

}  // namespace

uintptr_t in_program(uintptr_t address) { return address - load_address; }

void watch_host() {
  const auto first_is_ours = [](dl_phdr_info* object, size_t /*size*/, void* /*data*/) {
    load_address = object->dlpi_addr;
    return 1;
  };
  dl_iterate_phdr(first_is_ours, nullptr);
  handle_signals(WATCHED - 1);  // Host code may take as long as it likes.
}

void start_watching() {
  handle_signals(WATCHED);
  silent_ticks = 0;
  set_ticks(1000000 / TICKS_PER_SECOND);
}

void stop_watching() {
  set_ticks(0);
  for (int at = 0; at < WATCHED; ++at) sigaction(SIGNALS[at], &hosts_actions[at], nullptr);
}

}  // namespace npusim
