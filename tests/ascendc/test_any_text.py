"""Whatever a source, a compiler or a build says, the outcome is a result or an NpuSimError."""

import re
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import spoilt

import npusim
from npusim.ascendc import cmake_tool
from npusim.ascendc.diagnostics import CompileError
from npusim.ascendc.entries import Entry, add_entry
from npusim.ascendc.rewriting import Unit
from npusim.ascendc.signatures import CType, Signature
from npusim.ascendc.tokens import users_tokens
from npusim.projects.fields import Fields

RANDOM = st.randoms(use_true_random=True)
SOURCE = r"""
struct Printing { };
typedef struct { int rows ; } Shape ;
namespace my { struct alignas ( 8 ) Tiling : Base { int rows , tile [ 2 ] ; Shape shape ; } ;
[ aicore ] inline void helper ( ) { AscendC :: printf ( "%d\n" , 1'000 ) ; }
__simd_vf__ void lanes ( float * x ) { const char * text = R"x(})x" ; char c = '{' ; }
template < class T , int N = ( 1 > 2 ) > __global__ __mix__ ( 1 , 2 ) void add ( T * x , int = 3 ) {
  __task_type__ ( KERNEL_TYPE_AIV_ONLY ) ; Mmad ( x ) ; }
extern "C" __global__ __attribute__ ( ( used ) ) void div ( uint8_t * x , uint8_t * tiling ) {
  using Data = Tiling ; auto t = reinterpret_cast < const Data * > ( tiling ) ; t -> rows ; } }
int main ( ) { my :: add < half , 2 > <<< 8 , nullptr , f ( ) > > > ( x ) ; div <<< 1 > > > ( ) ; }
"""
WORDS = re.findall(r"\n|\S+", SOURCE)
STRAY = [*WORDS, *"\"'\\#$*+?\xd6\r\0", "...", "operator", '\n# 3 "a.h" 1 3\n', "a::b", "0x"]


def unit_of(words, runs_host_code=False):
    return Unit('# 1 "my.asc"\n' + " ".join(words), runs_host_code)


@settings(max_examples=150)
@given(RANDOM, st.booleans())
def test_any_source_is_rewritten_with_its_lines_in_place(rng, runs_host_code):
    words = spoilt(rng, WORDS, STRAY)
    text = '# 1 "my.asc"\n' + " ".join(words)
    assert all(text[each.start : each.end] == each.text for each in users_tokens(text))
    assert unit_of(words, runs_host_code).rewritten().count("\n") == text.count("\n")


@settings(max_examples=150)
@given(RANDOM, st.sampled_from(["div", "div", "my::div", "add<half, 2>", "add<", "<", "::", ""]))
def test_any_source_gets_an_entry_or_is_refused(rng, wanted):
    unit = unit_of(spoilt(rng, WORDS, STRAY))
    with suppress(npusim.InputError):
        add_entry([unit], Entry(wanted, rng.choice([(), ((1, ("rows", "tile")),)])), "my.asc")
        assert "npusim_serve(count > 1)" in unit.rewritten()


OUTPUT = """In file included from FILE:1:
FILE: In instantiation of 'void f() [with T = int]':
FILE:2:7:   required from here
/usr/include/a.h:9:1: error: 'Foo' is not a member of 'AscendC'; did you mean 'Fill'?
FILE:2:3: error: 'aclInit' was not declared in this scope
FILE:1:10: fatal error: hccl.h: No such file or directory
FILE:3:1: error: no member named 'Gemm' in 'AscendC::TPipe'
FILE:3:1: error: too few arguments to function 'void Add(int, npusim::Site)'
"""


@settings(max_examples=150)
@given(RANDOM)
def test_any_output_of_a_compiler_gives_a_short_error(tmp_path, rng):
    (source := tmp_path / "my.asc").write_bytes(b"// \xd6\xd0\r\n__simt_vf__ f();\n")
    lines = rng.sample(OUTPUT.splitlines(keepends=True), 3)
    others = [*":'\n\x1b0", "9" * 30, "n" * 300, "\ufffd", "undefined reference to `", "error: "]
    output = "".join(spoilt(rng, re.findall(r"\w+|\W", "".join(lines)), others))
    assert 0 < len(str(CompileError.parse(output.replace("FILE", str(source))))) < 4000


@settings(max_examples=150)
@given(RANDOM)
def test_any_arguments_from_cmake_start_a_build_or_are_refused(monkeypatch, rng):
    line = "-DA=1 -I inc --npu-arch=dav-3510 --cce-auto-sync off -MT a.o -MF a.d -o a.o -c a.asc"
    others = ["", "-", "--", "--npu-arch", "--npu-arch=dav-", "--a 'b", "--x=\\", "-O2", "-c", "-D"]
    builds = []
    monkeypatch.setattr(cmake_tool, "build_object", lambda *given: builds.append(given))
    with suppress(npusim.InputError):
        cmake_tool.main("compile", *spoilt(rng, line.split(), others))
        ((sources, *_),) = builds
        assert all(isinstance(each, str) for each in sources.options)


def ctype(name, nbytes, kind, *rest):
    return CType(f"[with T = {name}]", nbytes, kind, *rest)


INT, FLAG = ctype("int", 4, "int"), ctype("bool", 1, "bool")
HALF, PAIR = ctype("half", 2, "struct"), ctype("int [2]", 8, "array", INT)
MEMBERS = {"n": INT, "on": FLAG, "h": HALF, "f": ctype("float", 4, "float"), "pair": PAIR}
STRUCT = ctype("S", 40, "struct", None, [(n, 8 * i, t) for i, (n, t) in enumerate(MEMBERS.items())])
RIGHT = {"n": 1, "on": True, "h": 0.5, "f": 2.0, "pair": [1, 2]}
VALUES = st.recursive(
    st.sampled_from(
        [
            *(0, -1, 2**31, 10**400, 0.5, 1e300, np.nan, 1j, None, True, "", "1", "1,2", "[", "x"),
            *(b"", bytes(4), np.int8(3), np.float16(1), np.array(2), np.ones(2), np.ones((2, 2))),
            *(np.zeros((), "i4,i4"), np.array([None]), range(1 << 40), memoryview(bytes(8))[::2]),
        ]
    ),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from([1, "n"]), inner),
    max_leaves=3,
)


@settings(max_examples=150)
@given(st.sampled_from(list(MEMBERS)), VALUES, st.booleans(), st.booleans())
def test_any_argument_is_packed_or_refused(field, value, is_member, is_pointer):
    taken = ctype("S*", 8, "pointer", STRUCT) if is_pointer else STRUCT
    argument = RIGHT | {field: value} if is_member else value
    with suppress(npusim.InputError):
        (sent,) = Signature("k", [("s", taken)]).split([argument])
        assert len(sent) == STRUCT.bytes if is_member or not is_pointer else not np.isscalar(sent)


@pytest.mark.filterwarnings("error")
@settings(max_examples=150)
@given(st.sampled_from(list(MEMBERS)), st.sampled_from(["", "", "[1]", "[2]", "[-1]", "["]), VALUES)
def test_a_field_of_tiling_data_changes_alone_or_is_refused(member, index, value):
    fields = Fields(STRUCT, b"")
    fields.update(RIGHT)
    if member + index in fields:
        with suppress(npusim.InputError):
            fields.update({member + index: value})
    assert {name: fields[name] for name in fields} | {member: RIGHT[member]} == RIGHT
