"""Native allocate-and-free pairs on the simulator, against heaptrack on malloc."""

import json
import shutil
from statistics import median

import rig
from measure import MB, Row, timed, traced

PAIRS = rig.BUILD / "tests/bench/pairs"
SIMULATED = {"LD_LIBRARY_PATH": rig.SIMULATOR}
DEPTH, STACKS = 30, 512


def pairs(*prefix, kind="cuda", count=1_000_000, depth=DEPTH, stacks=STACKS, threads=1, flags=(), env=None):
    result = rig.run(*prefix, PAIRS, kind, count, depth, stacks, threads, *flags, env=SIMULATED | (env or {}))
    (line,) = [line for line in result.stdout.splitlines() if line.startswith("{")]
    return json.loads(line)


def with_us(folder, **shape):
    shutil.rmtree(folder / "pairs", ignore_errors=True)
    return pairs(env=traced(folder / "pairs"), **shape)


def with_heaptrack(folder, **shape):
    return pairs("heaptrack", "-o", folder / "heaptrack", kind="malloc", **shape)


def added_row(folder, options, what, key="pair_ns", most_ratio=None, **shape):
    ours, theirs = [], []
    for _ in range(options.repeats):
        ours.append(with_us(folder, **shape)[key] - pairs(**shape)[key])
        theirs.append(with_heaptrack(folder, **shape)[key] - pairs(kind="malloc", **shape)[key])
    return Row(what, median(ours), "ns", median(theirs), "heaptrack", most_ratio)


def rows(folder, options):
    yield added_row(folder, options, "added per pair, 30 to 37 frames, 512 stacks", most_ratio=3 / 4)
    yield added_row(
        folder, options, "the same, 300 frames (heaptrack keeps 64)", depth=10 * DEPTH, count=300_000
    )
    yield added_row(folder, options, "the same, 5,120 stacks", stacks=10 * STACKS)
    for threads in 2, 16:
        yield added_row(folder, options, f"the same, {threads} threads", threads=threads)
    yield added_row(folder, options, "added to the slowest 0.1% of pairs", "tail_ns", flags=["latency"])
    for threads in 1, 2, 16:
        ours, plain = with_us(folder, threads=threads), pairs(threads=threads)
        what = f"throughput from {threads} thread{'s' * (threads > 1)}"
        yield Row(what, 1e3 / ours["pair_ns"], "M pairs/s", 1e3 / plain["pair_ns"], "untraced")
    yield Row("the flusher's CPU time per event", with_us(folder)["other_cpu_ns"] / 2, "ns")

    starts = [timed("true", env=traced(folder))[0] - timed("true")[0] for _ in range(200)]
    yield Row("added to start-up", 1e3 * median(starts), "ms", most=2)


def reading_rows(folder, options):
    with_us(folder, count=2_000_000)
    with_heaptrack(folder, count=2_000_000)
    (theirs,) = folder.glob("heaptrack.*")

    def typical(*command):
        return median(timed(*command, statuses=(0, 2))[0] for _ in range(options.repeats))

    peer = typical("heaptrack_print", theirs), "heaptrack_print"
    yield Row(
        "`report` on 4 million events", typical(rig.SNAPTRACE, "report", folder / "pairs"), "s", *peer, 1 / 2
    )
    yield Row(
        "`diagnose` on them, replaying each", typical(rig.SNAPTRACE, "diagnose", folder / "pairs"), "s", *peer
    )


def long_rows(folder, _options):
    for millions in 10, 100:
        with_us(folder, count=millions * 500_000)
        for command in "report", "diagnose":
            seconds, memory = timed(rig.SNAPTRACE, command, folder / "pairs", statuses=(0, 2))
            yield Row(f"`{command}` on {millions} million events", seconds, "s")
            if millions == 100:
                yield Row("its memory", memory / MB, "MB", most=1000)
