import re
import shutil
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import spoilt

import npusim
from npusim.ascendc.building import CODE_FLAGS
from npusim.ascendc.compiler import find_compiler
from npusim.projects import building, layout
from npusim.projects.definition import DTYPE_NAMES, Config, Definition, Parameter


@pytest.fixture
def folder(tmp_path):
    host = "def.cpp arch22/old.cpp arch35/new.cpp aclnn_my.cpp op_api/api.cpp .git/kept.cpp"
    kernel = "helper.cpp my_op.cpp arch35/my_op.cpp"
    for part, names in (("op_host", host), ("op_kernel", kernel)):
        for name in names.split():
            (tmp_path / part / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / part / name).touch()
    return tmp_path


def host_files(folder, soc):
    return {each.stem for each in layout.host_sources(folder, npusim.load_soc(soc))}


def test_a_chip_has_the_shared_host_code_and_its_own(folder):
    assert host_files(folder, "910b") == {"def", "old"}
    assert host_files(folder, "950") == {"def", "new"}


def test_the_build_script_may_give_a_chip_another_chips_tiling(folder):
    (folder / "CMakeLists.txt").write_bytes(
        b'# \xd6\xd0 set(SUPPORT_TILING_DIR "arch22")\r\n'
        b'set(SUPPORT_COMPUTE_UNIT "ascend950"\r\n  "ascend910b")\r\n'
        b"set(SUPPORT_TILING_DIR arch35 arch35)\r\n"
    )
    assert host_files(folder, "910b") == {"def", "new"}


def test_the_kernel_is_the_file_named_for_the_operator(folder):
    def found(name, soc):
        return layout.kernel_source(folder, [name], npusim.load_soc(soc))

    assert found("MyOp", "910b") == folder / "op_kernel/my_op.cpp"
    assert found("MyOp", "950") == folder / "op_kernel/arch35/my_op.cpp"
    with pytest.raises(npusim.InputError, match=r"none of helper\.cpp, my_op\.cpp .* Other"):
        found("Other", "910b")


@pytest.mark.skipif(not shutil.which("clang++"), reason="needs clang")
def test_clang_can_use_the_precompiled_header_later(tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", "clang++")
    monkeypatch.setattr(building, "_STANDARD", "cstdint")
    compiler = find_compiler()
    (source := tmp_path / "any.cpp").write_text("std::int8_t number;")
    made = building._precompiled(compiler)
    assert building._precompiled(compiler).stat().st_mtime == 0
    compiler.run([*CODE_FLAGS, "-include", made, "-fsyntax-only", source])


@settings(max_examples=60)
@given(rng=st.randoms(use_true_random=True))
def test_any_build_script_and_prototype_can_be_read(folder, rng):
    script = 'set(SUPPORT_COMPUTE_UNIT "ascend950" ascend910b)\nset(SUPPORT_TILING_DIR a arch35)'
    prototype = "REG_OP(My).ATTR(alpha, Float, 1.5f).ATTR(n, Int, -1).OP_END_FACTORY_REG(My)"
    (folder / "op_graph").mkdir(exist_ok=True)
    for name, text in (("CMakeLists.txt", script), ("op_graph/my.h", prototype)):
        pieces = spoilt(rng, re.findall(r"\w+|\W", text), [*'()"#\r\n\0\xd6,', "${X}", ".."])
        (folder / name).write_text("".join(pieces), "latin-1")
    assert {"def"} <= host_files(folder, "910b") <= {"def", "old", "new"}
    assert all(layout.prototype_defaults(folder, "My").values())


NAMES = st.sampled_from(["x", "y", "z", ""])
PARAMETERS = st.builds(
    Parameter,
    name=NAMES,
    dtypes=st.lists(st.sampled_from(list(DTYPE_NAMES)), max_size=2),
    formats=st.lists(st.just("ND"), max_size=3),
    dtype_of=NAMES,
    shape_of=NAMES,
    initial=st.lists(st.just(0.0), max_size=3),
    **dict.fromkeys(
        ("is_optional", "is_list", "takes_any_dtype", "is_read", "is_shaped_by_kernel"),
        st.booleans(),
    ),
)


@settings(max_examples=60)
@given(*[st.lists(PARAMETERS, max_size=3)] * 3)
def test_any_definition_has_combinations_or_is_refused(inputs, outputs, changed):
    definition = Definition("My", inputs, outputs, [], [Config("ascend910b", changed)], 0)
    with suppress(npusim.InputError):
        rows = definition.combinations(definition.config("ascend950"))
        assert {len(row) for row in rows} == {len(inputs) + len(outputs)}
