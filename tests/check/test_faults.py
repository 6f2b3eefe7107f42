"""Each kind of fault, beside a corrected twin. Most come from public bug reports."""

import numpy as np
import pytest
from support import fault_of, lines_of, on_one_core

import npusim
from npusim import TensorSpec, Workspace


def floats(*shape):
    return np.ones(shape, np.float32)


def signal(core, event):
    core.set_flag(event, 0)
    core.wait_flag(event, 0)


def twins(body, tensors=(), **options):
    """The finding of the faulty kernel, once its corrected twin has run clean."""
    assert on_one_core(body, tensors, params={"fixed": True}, **options).findings == []
    return fault_of(body, tensors, params={"fixed": False}, **options)


@pytest.mark.parametrize("x", [floats(64), TensorSpec(64, "float32")], ids=["values", "timing"])
@pytest.mark.parametrize("wrong", [None, "MTE2_MTE3", "V_MTE2"])
def test_a_flag_missing_or_on_the_wrong_pipe(x, wrong):
    def body(core, x, *, fixed):
        t = core.buffer("t", 64, x.dtype)
        core.copy(t, x)
        if fixed or wrong:
            signal(core, "MTE2_V" if fixed else wrong)
        core.add(t[8:], t[8:], t[8:])

    finding = twins(body, [x], cores=5)
    assert finding.message == "read after write on 't' in UB, elements 8 to 63"
    assert lines_of(finding) == ["core.copy(t, x)", "core.add(t[8:], t[8:], t[8:])"]
    assert "no MTE2_V flag between these" in finding.fix
    assert (finding.count, finding.pipes) == (5, ("MTE2", "V"))


def test_a_tile_refilled_with_no_free_flag():
    def body(core, x, *, fixed):
        l1, l0 = (core.buffer(at, (16, 16), x.dtype, at) for at in ("L1", "L0A"))
        for step in range(4):
            core.copy(l1, x[step])
            signal(core, "MTE2_MTE1")
            core.barrier("MTE1")
            core.copy(l0, l1)
            if fixed:
                signal(core, "MTE1_MTE2")

    finding = twins(body, [np.ones((4, 16, 16), np.float16)], kind="cube")
    assert finding.message.startswith("write after read on 'L1'")
    assert (finding.count, "MTE1_MTE2" in finding.fix) == (3, True)


def test_ping_pong_that_primes_one_id():
    def body(core, *, fixed):
        for flag_id in range(2 if fixed else 1):
            core.set_flag("V_MTE2", flag_id)
        for step in range(4):
            core.wait_flag("V_MTE2", step % 2)
            core.set_flag("V_MTE2", step % 2)
        for flag_id in range(2):
            core.wait_flag("V_MTE2", flag_id)

    finding = twins(body, check="off")
    assert finding.kind == "deadlock"
    assert "MTE2 of vector core 0 waits for ever for flag V_MTE2 id 1" in finding.message
    assert lines_of(finding) == ['core.wait_flag("V_MTE2", step % 2)']


@pytest.mark.parametrize(("sets", "waits", "words"), [(1, 0, "left raised"), (2, 2, "set twice")])
def test_more_sets_than_waits(sets, waits, words):
    def body(core, *, fixed):
        for _ in range(1 if fixed else sets):
            core.set_flag("V_MTE3", 3)
        for _ in range(1 if fixed else waits):
            core.wait_flag("V_MTE3", 3)

    finding = twins(body, cores=3)
    assert (finding.kind, finding.count, words in finding.message) == ("flag", 3, True)


def test_buffers_that_overflow():
    fits = (184 * 1024 - 4000) // 2 // 32 * 8

    def body(core, *, fixed):
        core.buffer("table", 1000, "float32")
        core.in_queue("x", fits if fixed else 48_000, "float32", 2)

    finding = twins(body, check="off")
    assert f"{4000 + 384_000 - 184 * 1024:,} B more" in finding.message
    assert f"largest slot that fits is {fits} float32" in finding.fix
    assert [note.split()[0] for note in finding.notes] == ["buffer", "table", "x"]


@pytest.mark.parametrize("at", [184 * 1024 - 32, 184 * 1024, 1 << 20])
def test_a_buffer_placed_past_the_end(at):
    highest = 184 * 1024 - 256

    def body(core, *, fixed):
        core.buffer("t", 64, "float32", at=highest if fixed else at)

    finding = twins(body)
    assert f"placed at {at:,}" in finding.message
    assert finding.fix.startswith(f"place it with at={highest} or lower")


def test_the_reserve_must_be_claimed():
    def body(core):
        core.buffer("all", 192 * 1024, "uint8")

    assert "claim_reserve=True" in fault_of(body).fix
    assert on_one_core(body, claim_reserve=True).findings == []


def test_a_view_that_starts_inside_a_block():
    def body(core, x, *, fixed):
        core.copy(core.buffer("t", 64, x.dtype)[8 if fixed else 1 :][:8], x)

    finding = twins(body, [floats(8)])
    assert (finding.kind, finding.buffer) == ("alignment", "t")
    assert "byte offset 4" in finding.message


def test_packed_floats_stored_to_a_strided_column():
    def body(core, y, *, fixed):
        t = core.buffer("t", (16, 1) if fixed else 16, y.dtype).reshape(16, 1)
        core.duplicate(t, 0)
        core.barrier()
        core.copy(y[:, :1], t)

    assert "each burst starts on a new 32 B block" in twins(body, [floats(16, 4)]).message


def test_cores_that_overrun_their_share():
    def body(core, y, *, fixed):
        t = core.buffer("t", 11 if fixed else 16, y.dtype)
        core.duplicate(t, 1)
        core.barrier()
        core.copy(y[11 * core.index :][: t.size], t)

    finding = twins(body, [np.zeros(32, np.float16)], cores=2)
    assert finding.message == "write after write on 'y' in GM, elements 11 to 15"
    assert (finding.elements, finding.cores) == ((11, 15), ("vector core 0", "vector core 1"))


def test_a_fill_of_256_repeats_is_split_and_not_wrapped():
    def body(core, y):
        t = core.buffer("t", (256, 72), y.dtype)[:, :64]
        core.duplicate(t, 7)
        core.barrier()
        core.copy(y, t)

    y = floats(256, 64)
    assert on_one_core(body, [y]).trace.header.operations[0].count == 2
    assert (y == 7).all()


def test_padding_that_reaches_an_output():
    def body(core, x, y, *, fixed):
        t = core.buffer("t", 16, x.dtype)
        core.copy(t[:5], x)
        core.barrier()
        core.exp(t, t)
        core.barrier()
        core.copy(y[: 5 if fixed else 16], t[: 5 if fixed else 16])

    finding = twins(body, [floats(5), floats(16)])
    assert (finding.kind, finding.buffer, finding.elements) == ("undefined", "y", (5, 15))
    assert lines_of(finding)[1] == "core.copy(t[:5], x)"


def test_dtypes_and_casts_that_the_chip_lacks():
    def add(core):
        core.add(*[core.buffer("t", 16, "bfloat16")] * 3)

    def cast(core):
        core.cast(core.buffer("wide", 32, "float32"), core.buffer("narrow", 32, "int8"))

    assert on_one_core(add, soc="950").findings == []
    finding = fault_of(add)
    assert "takes float16, float32, int16, int32, but not bfloat16" in finding.message
    assert "cast bfloat16 -> float32" in finding.fix
    assert fault_of(cast).fix == "cast int8 -> float16 -> float32"


def test_a_core_that_returns_before_the_barrier():
    def body(core, *, fixed):
        if core.index != 2 or fixed:
            core.sync_all()

    finding = twins(body, cores=5)
    assert finding.kind == "deadlock"
    assert "vector cores 0-1, 3-4 will wait for ever; vector core 2 returned" in finding.message


def test_a_barrier_over_more_blocks_than_cores():
    assert on_one_core(lambda core: core.sync_all(), cores=48).findings == []
    message = fault_of(lambda core: core.sync_all(), cores=50).message
    assert "vector cores 48-49 cannot start" in message


def test_overlapping_copies_on_one_pipe():
    def body(core, x, *, fixed):
        t = core.buffer("t", 16, x.dtype)
        core.copy(t, x)
        if fixed:
            core.barrier("MTE2")
        core.copy(t[8:], x[:8])

    assert 'core.barrier("MTE2")' in twins(body, [floats(16)]).fix


def test_small_mmads_on_one_tile_need_a_barrier():
    def body(core, *, fixed):
        a, b = (core.buffer(at, (16, 16), "float16", at) for at in ("L0A", "L0B"))
        c = core.buffer("c", (16, 16), "float32", "L0C")
        core.mmad(c, a, b)
        if fixed:
            core.barrier("M")
        core.mmad(c, a, b, accumulate=True)

    assert 'core.barrier("M")' in twins(body, kind="cube").fix


def test_interleaved_columns_are_no_race_until_they_touch():
    def body(core, y, *, fixed):
        t = core.buffer("t", (6, 3 if fixed else 4), y.dtype)
        core.duplicate(t, 1)
        core.barrier()
        core.copy(y[:, 3 * core.index :][:, : t.shape[1]], t)

    assert twins(body, [floats(6, 7)], cores=2).elements == (3, 38)


def test_atomics_race_only_with_plain_accesses():
    def body(core, y, *, fixed):
        t = core.buffer("t", 8, y.dtype)
        core.duplicate(t, 1)
        core.barrier()
        core.copy(y, t, atomic="add" if fixed or core.index else None)

    assert twins(body, [floats(8)], cores=3).kind == "race"


def test_scalar_stores_to_one_cache_line():
    def body(core, y, *, fixed):
        core.set(y, core.index * (16 if fixed else 15), 1)

    finding = twins(body, [floats(64)], cores=2)
    assert (finding.kind, "64 B line" in finding.message) == ("cache-line", True)


def test_a_cross_core_flag_on_the_wrong_pipe():
    def body(core, shared, *, fixed):
        t = core.buffer("t", 8, shared.dtype)
        if core.index == 0:
            core.duplicate(t, 1)
            signal(core, "V_MTE3")
            core.copy(shared, t)
        core.cross_core_set_flag(0, "MTE3" if fixed else "V", mode=1)
        core.cross_core_wait_flag(0)
        if core.index == 1:
            core.copy(t, shared)

    finding = twins(body, [Workspace(8, "float32")], cores=2)
    assert finding.message.startswith("read after write on 'shared' in GM")


@pytest.mark.parametrize(
    ("sets", "waits", "words"),
    [(1, 2, "waiting for cross-core flag 4"), (2, 1, "left raised"), (16, 16, "over 15 sets")],
)
def test_cross_core_flags_must_pair_up(sets, waits, words):
    def body(core, *, fixed):
        for _ in range(15 if fixed else sets if core.has_cube else waits):
            if core.has_cube:
                core.cross_core_set_flag(4, "FIX")
            else:
                core.cross_core_wait_flag(4)

    assert words in str(twins(body, kind="mix"))


def test_polling_is_refused(monkeypatch):
    def body(core, flag):
        while core.get(flag, 0) == 0:
            core.scalar_ops(1)

    monkeypatch.setattr("npusim.lang.core.MAX_POLLS", 50)
    assert "polls 'flag'" in fault_of(body, [np.zeros(1, np.int32)]).message


@pytest.mark.parametrize(
    ("call", "options", "words"),
    [
        (lambda core: core.set_flag("MTE1_M", 0), {}, "a vector core has no MTE1_M flags"),
        (lambda core: core.set_flag("S_M", 0), {"kind": "cube"}, "a cube core has no S_M flags"),
        (lambda core: core.set_flag("V_V", 0), {}, 'use core.barrier("V")'),
        (lambda core: core.wait_flag("mte3_mte3", 0), {}, 'use core.barrier("MTE3")'),
        (lambda core: core.set_flag("S_S", 0), {}, "remove the flag"),
        (lambda core: core.set_flag("V_X", 0), {}, "not a pair of pipes"),
        (lambda core: core.cross_core_set_flag(0, "V", 3), {}, "mode"),
        (lambda core: core.set_flag("MTE2_V", 8), {}, "use 0 to 7"),
        (lambda core: core.set_flag("MTE2_V", 4), {"soc": "kirin"}, "use 0 to 3"),
        (lambda core: core.barrier("S"), {}, "cannot synchronise on pipe S"),
        (lambda core: core.cross_core_wait_flag(11), {}, "use 0 to 10"),
        (lambda core: core.cross_core_set_flag(0, "V"), {}, 'kind="mix"'),
    ],
)
def test_illegal_pairs_and_ids(call, options, words):
    assert words in str(fault_of(call, check="off", **options))


@pytest.mark.parametrize(
    ("misuse", "words"),
    [
        (lambda core, q: [q.alloc() for _ in range(3)], "no free slot"),
        (lambda core, q: q.deque(), "nothing to dequeue"),
        (lambda core, q: (q.free(t := q.alloc()), core.abs(t[:8], t[:8])), "after it was freed"),
        (lambda core, q: (q.free(t := q.alloc()), q.free(t)), "after it was freed"),
        (lambda core, q: (q.enque(t := q.alloc()), q.free(t)), "still in the queue"),
        (lambda core, q: q.enque(q.alloc()), "never dequeued"),
        (lambda core, q: q.free(core.buffer("t", 8, "float32")), "not a slot of queue 'q'"),
        (lambda core, q: core.in_queue("r", 8, "float32", 7), "more slots than the 8 event ids"),
        (lambda core, q: core.set_flag("MTE2_V", 7), "both by the kernel and by queue 'q'"),
        (lambda core, q: (core.reset(), q.alloc()), "used after core.reset"),
        (lambda core, q: q.alloc((3, 17)), "288 B with its padding"),
    ],
)
def test_queue_misuse(misuse, words):
    assert words in fault_of(lambda core: misuse(core, core.in_queue("q", 64, "float32"))).message


def test_a_queues_flags_protect_only_its_own_pipes():
    def body(core, x, y, *, fixed):
        q = core.queue("q", 8, x.dtype, pipes="MTE2_MTE3" if fixed else "MTE2_V")
        core.copy(y, t := q.load(x))
        q.free(t)

    assert "no MTE2_MTE3 flag" in twins(body, [floats(8), floats(8)]).fix


def test_a_copy_past_the_end():
    def body(core, x, *, fixed):
        core.copy(core.buffer("t", 8, x.dtype), x[2 if fixed else 5 :][:8])

    finding = twins(body, [floats(10)])
    assert (finding.kind, finding.buffer) == ("range", "x")


@pytest.mark.parametrize(("offset", "kind"), [(64, "range"), (6, "alignment"), (None, "undefined")])
def test_bad_gather_offsets(offset, kind):
    def body(core, _, *, fixed):
        src, dst = (core.buffer(name, 16, "float32") for name in ("src", "dst"))
        offsets = core.buffer("offsets", 16, "uint32")
        if fixed or offset:
            core.duplicate(offsets, 60 if fixed else offset)
        core.gather(dst, src, offsets)

    assert twins(body, [floats(1)]).kind == kind


@pytest.mark.parametrize(
    ("legal", "illegal"),
    [
        (
            lambda core, t: core.abs(t[:128], t[64:192]),
            lambda core, t: core.abs(t[64:192], t[:128]),
        ),
        (lambda core, t: core.abs(t, t), lambda core, t: core.abs(t[:64], t[8:72])),
        (
            lambda core, t: core.cast(t.view("float16")[:256], t),
            lambda core, t: core.cast(t, t.view("float16")[:256]),
        ),
        (
            lambda core, t: core.reduce_max(t[20:21], t[:20]),
            lambda core, t: core.reduce_max(t[255:].broadcast_to(2), t[:16].reshape(2, 8)),
        ),
        (
            lambda core, t: core.cast(t.reshape(4, 64).view("float16")[:, :64], t.reshape(4, 64)),
            lambda core, t: core.cast(t.view("float16")[:64].broadcast_to((2, 64)), t[64:128]),
        ),
        (lambda core, t: core.brcb(t[8:72], t[:8]), lambda core, t: core.brcb(t[:64], t[:8])),
    ],
)
def test_operand_overlap(legal, illegal):
    def body(core, *, fixed):
        (legal if fixed else illegal)(core, core.buffer("t", 256, "float32"))

    assert twins(body).kind == "overlap"


def test_undefinedness_follows_the_side_that_select_chose():
    def body(core, x, y, *, fixed):
        t, never, mask = (core.buffer(name, 64, x.dtype) for name in ("t", "never", "mask"))
        core.copy(t, x)
        core.barrier()
        core.compare_scalar(mask.view("uint8"), t, 99 if fixed else 62, "LT")
        core.select(t, mask.view("uint8"), t, never)
        core.barrier()
        core.copy(y, t)

    finding = twins(body, [np.arange(64, dtype=np.float32), floats(64)])
    assert finding.elements == (62, 63)
    assert "'never' that nothing wrote" in str(finding)


def test_padding_that_spoils_a_sum_and_steers_the_kernel():
    def body(core, x, *, fixed):
        t = core.buffer("t", 8, x.dtype)
        core.copy(t[:5], x, pad=0 if fixed else None)
        core.barrier()
        core.reduce_sum(t[:1], t)
        core.get(t, 0)

    assert "steers the kernel" in twins(body, [floats(5)]).message


def test_undefined_bytes_may_pass_through_workspace():
    def body(core, y, scratch, *, fixed):
        t, u = (core.buffer(name, 16, y.dtype) for name in "tu")
        core.duplicate(t[:9], 1)
        for dst, src in ((scratch, t), (u, scratch), (y[: 10 - fixed], u[: 10 - fixed])):
            core.barrier()
            core.copy(dst, src)

    assert twins(body, [floats(16), Workspace(16, "float32")]).elements == (9, 9)


def test_a_slot_keeps_what_its_last_use_wrote():
    def body(core, y, *, fixed):
        q = core.out_queue("q", 16, y.dtype, 1 if fixed else 2)
        for row, count in enumerate((16, 8)):
            core.duplicate((t := q.alloc())[:count], 1)
            q.store(y[row], t)

    assert twins(body, [floats(2, 16)]).elements == (24, 31)


def test_rows_that_nothing_wrote_are_not_blamed_on_padding():
    def body(core, x, y):
        t = core.buffer("t", (8, 5), x.dtype)
        core.copy(t[:4], x)
        core.barrier()
        core.copy(y, t)

    assert "'t' that nothing wrote" in str(fault_of(body, [floats(4, 5), floats(8, 5)]))


def test_a_table_read_many_times_still_races_with_its_refill():
    def body(core, x, *, fixed):
        table, out = (core.buffer(name, x.shape, x.dtype) for name in ("table", "out"))
        for row in range(len(x)):
            core.copy(table[row], x[row])
        core.barrier()
        core.abs(out, table)
        signal(core, "V_MTE2")
        core.relu(out, table)
        if fixed:
            signal(core, "V_MTE2")
        core.copy(table[3], x[0])

    assert lines_of(twins(body, [floats(40, 8)]))[0] == "core.relu(out, table)"


def test_a_deadlock_names_only_the_missing_sender():
    def body(core):
        if core.has_cube:
            core.cross_core_wait_flag(0)
        elif core.index != 5:
            core.cross_core_set_flag(0, "MTE3")

    message = fault_of(body, kind="mix", cores=4).message
    assert "cube core 2 will wait for ever; vector core 5 returned" in message


def test_an_overflow_also_sizes_equal_queues_together():
    def body(core):
        for name in "xyz":
            core.in_queue(name, 8192, "float32", 2)

    assert f"3 of this size would all fit with {184 * 1024 // 6 // 32 * 8}" in fault_of(body).fix


def test_output_bytes_that_nothing_wrote():
    @npusim.kernel
    def whole_blocks(core, x, y):
        q = core.queue("q", 64, x.dtype, pipes="MTE2_MTE3")
        q.store(y[: x.size // 8 * 8], q.load(x[: x.size // 8 * 8]))

    @npusim.operator
    class Copy:
        inputs, outputs, dtypes, reference = ("x",), ("y",), ("float32",), staticmethod(np.copy)

        def launch(self, job, tiling):
            return npusim.Launch(whole_blocks, cores=1)

    assert npusim.run(Copy, [floats(16)], soc="910b").findings == []
    (finding,) = npusim.run(Copy, [floats(19)], soc="910b", check="warn").findings
    assert (finding.kind, finding.buffer, finding.elements) == ("unwritten", "y", (16, 18))
    assert finding.locations[0].file.endswith("test_faults.py")


def test_warn_lists_and_off_skips(tmp_path):
    def body(core, x, y):
        t = core.buffer("t", 8, x.dtype)
        core.copy(t, x)
        core.copy(y, t)

    y = np.zeros(8, np.float32)
    fault_of(body, [floats(8), y])
    assert not y.any()
    run = on_one_core(body, [floats(8), y], check="warn")
    assert y.all()
    assert [finding.kind for finding in run.findings] == ["race"]
    run.trace.save(tmp_path / "trace.npz")
    assert npusim.Trace.load(tmp_path / "trace.npz").findings == run.findings
    assert on_one_core(body, [floats(8), y], check="off").findings == []
