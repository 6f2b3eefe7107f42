"""Plants slips in pieces of Ascend C: what a kernel that compiles can still get wrong.

Each number, enumerator, tensor and run of calls has a site. The variable SLIPS names the sites
that slip, and how, so one build serves for all. The records are thus those of a real kernel.
"""

import itertools
import re

PRELUDE = """
#include <stdio.h>
#include <vector>
inline bool slips(int site, int& how) {
  const char* rest = getenv("SLIPS");
  for (int named, used; sscanf(rest, "%d %d%n", &named, &how, &used) == 2; rest += used) {
    if (named == site) return true;
  }
  return false;
}
template <class T> T Number(int site, T right) {
  int how;
  return slips(site, how) ? T(how) : right;
}
template <class T> T* Place(int site, T* right) { return right + Number(site, 0); }
template <class T> GlobalTensor<T>& Place(int site, GlobalTensor<T>& right) {
  int how;
  if (!slips(site, how)) return right;
  return *new GlobalTensor<T>(how ? right[how] : GlobalTensor<T>());
}
// From 2 to 7, it is in another memory, or is another buffer.
template <class T> LocalTensor<T>& Place(int site, LocalTensor<T>& right) {
  const TPosition OTHERS[] = {TPosition::A1, TPosition::A2, TPosition::B2, TPosition::CO1,
                              TPosition::C2, TPosition::VECCALC};
  int how;
  if (!slips(site, how)) return right;
  if (2 <= how && how < 8) return *new LocalTensor<T>(OTHERS[how - 2], 0, 64);
  return *new LocalTensor<T>(how ? right[how] : LocalTensor<T>());
}
// One call is dropped, repeated, or swapped with the next.
inline std::vector<int> Order(int site, int count) {
  std::vector<int> order;
  for (int at = 0; at < count; ++at) order.push_back(at);
  int how;
  if (!slips(site, how)) return order;
  const int at = unsigned(how) / 3 % count, way = unsigned(how) % 3;
  if (way == 0) order.erase(order.begin() + at);
  if (way == 1) order.insert(order.begin() + at, at);
  if (way == 2) std::swap(order[at], order[(at + 1) % count]);
  return order;
}
"""
NUMBERS = [*range(9), 15, 16, 17, 31, 33, 64, 100, 255, 256, 1000, 4095, 4096, 65535, 65536]
NUMBERS += [-1, -2, -8, -32, -4096, 1 << 20, 1 << 28, 2**31 - 1, -(2**31)]
_PIECE = re.compile(
    r"""(?P<kept>"[^"]*" | (?<=\w)<[^;()]*?>+ | \w+\[\d+\]\ = | //.*)
    | (?P<Number>(?<![\w.])(?:\d+u?|0b[01]+)(?![\w.]) | \b[A-Z]\w+::[A-Z][A-Z_0-9]*\b(?![(<:]))
    | (?P<Place>(?<=[(,])\ ?[xyz][gp]?(?=[,)[]|\ \+))""",
    re.VERBOSE,
)
_CALLS = re.compile(r"(?:^|(?<=;))(?:\s*(?:\w+\.)?[A-Z][\w:]*(?:<[^;()]*>)?\([^;]*\);)+")


def planted(code):
    """The code with its sites, and how many there are."""
    sites = itertools.count()

    def piece(match):
        return match["kept"] or f"{match.lastgroup}({next(sites)}, {match[0]})"

    def calls(match):
        each = match[0].split(";")[:-1]
        cases = " ".join(f"if (turn == {at}) {call};" for at, call in enumerate(each))
        return f"for (int turn : Order({next(sites)}, {len(each)})) {{ {cases} }}"

    return _CALLS.sub(calls, _PIECE.sub(piece, code)), next(sites)


def some_slips(rng, sites):
    """A value for SLIPS."""
    count = rng.choice([1, 1, 2, 3])
    return " ".join(f"{rng.randrange(sites)} {rng.choice(NUMBERS)}" for _ in range(count))
