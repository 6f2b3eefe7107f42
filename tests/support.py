"""What many tests share."""

import numpy as np
import pytest
from hypothesis import strategies as st

import npusim
from npusim.ops.problems import choose_tiling, make_job
from npusim.ops.registry import find_operator

FAMILIES = ("910b", "950", "kirin")


@npusim.kernel
def add(core, x, y, z, *, tile=8192, buffers=2):
    xs = core.in_queue("x", tile, x.dtype, buffers)
    ys = core.in_queue("y", tile, y.dtype, buffers)
    zs = core.out_queue("z", tile, z.dtype, buffers)
    for part in core.tiles(x.size, tile):
        a, b = xs.load(x[part]), ys.load(y[part])
        c = zs.alloc(a.shape)
        core.add(c, a, b)
        xs.free(a)
        ys.free(b)
        zs.store(z[part], c)


def specs(arrays):
    return [npusim.TensorSpec(np.shape(array), array.dtype) for array in arrays]


@st.composite
def chips(draw, family):
    """The family's chip, or one with odd counts of cores, small memories or few flags."""
    soc = npusim.load_soc(family)
    odd = {"memories.UB.bytes": [40_000, 100_352], "sync.flag_ids": [3, 5]}
    if not soc.cores.coupled:
        odd |= {"cores.vector": [1, 5, 32, 47], "cores.cube": [1, 3, 7]}
    if soc.l2:
        odd["l2.bytes"] = [65_536]
    names = draw(st.lists(st.sampled_from(list(odd)), unique=True))
    return npusim.load_soc(family, {name: draw(st.sampled_from(odd[name])) for name in names})


def draw_tiling(data, op, inputs, attrs, soc, pinned=()):
    """A random point of an operator's tiling space, drawn with Hypothesis."""
    operator = find_operator(op)
    job = make_job(operator, inputs, attrs, npusim.load_soc(soc), unregistered=True)
    tiling = dict(pinned)
    while True:
        options = choose_tiling(operator, job, tiling)._options
        name = next((name for name in options if name not in tiling), None)
        if name is None:
            return tiling
        tiling[name] = data.draw(st.sampled_from(options[name]), label=name)


def on_one_core(body, tensors=(), soc="910b", kind="vector", **options):
    """Launches a function of the core and the tensors."""
    options.setdefault("cores", 1)
    return npusim.launch(npusim.kernel(kind=kind)(body), list(tensors), soc=soc, **options)


def fault_of(body, tensors=(), **options):
    """The one finding of a faulty kernel."""
    with pytest.raises(npusim.KernelError) as caught:
        on_one_core(body, tensors, **options)
    (finding,) = caught.value.findings
    assert all(str(place) in str(caught.value) for place in finding.locations)
    return finding


def lines_of(finding):
    return [place.source.partition("  #")[0] for place in finding.locations]


def in_ub(body, result, *inputs, soc="910b", **options):
    """Loads the inputs, calls `body(core, result, *inputs)` on their UB copies, and stores."""

    def staged(core, out, *sources):
        local = [core.buffer(f"in{at}", t.shape, t.dtype) for at, t in enumerate(sources)]
        dst = core.buffer("result", out.shape, out.dtype)
        for buffer, source in zip(local, sources, strict=True):
            core.copy(buffer, source)
        core.barrier("ALL")
        body(core, dst, *local)
        core.barrier("ALL")
        core.copy(out, dst)

    out = np.zeros(result.shape, result.dtype)
    on_one_core(staged, [out, *inputs], soc, **options)
    return out


def cli(capsys, *arguments):
    """Runs the command in this process: its exit status, output and errors."""
    from npusim.cli import main

    with pytest.raises(SystemExit) as caught:
        main([str(each) for each in arguments])
    captured = capsys.readouterr()
    return caught.value.code or 0, captured.out, captured.err


def local_cluster(folder, **options):
    from distributed import LocalCluster

    # The scheduler serves HTTP even with no dashboard, so keep that on loopback too.
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    return LocalCluster(
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs=quiet,
        threads_per_worker=1,
        local_directory=str(folder),
        **options,
    )


def spoilt(rng, pieces, others=()):
    """A few of the pieces are dropped, repeated, swapped or replaced, or the rest is cut off."""
    pieces, others = list(pieces), [*others] or [*pieces]
    for _ in range(rng.choice([1, 1, 2, 5])):
        at, length = rng.randrange(len(pieces) + 1), rng.choice([1, 1, 1, 2, 4])
        part, other = pieces[at : at + length], rng.choice(others)
        pieces[at : at + length] = rng.choice([[], part * 2, part[::-1], [other], [other, *part]])
    return pieces[: rng.randrange(len(pieces) + 1)] if rng.random() < 0.1 else pieces
