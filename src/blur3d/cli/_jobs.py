"""What the commands that work through files share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from blur3d.errors import Blur3dError
from blur3d.jobs.settings import DepthModel


@dataclass(frozen=True)
class Running:
    """How the work is done. None of it changes a result."""

    workers: int | None = None
    """Threads on this machine; by default one a core."""
    scheduler: str | None = None
    """The address of a Dask scheduler whose workers see the same files at the same paths."""
    overwrite: bool = False
    """Replace other results, rather than resume or refuse; never an input."""


def run(
    source: Path, output: Path, settings: DepthModel, running: Running, flow: Path | None = None
) -> int:
    from blur3d.jobs.run import make_task, run_file, run_flow, run_folder
    from blur3d.pool import open_pool

    task = make_task(source, settings)
    if running.scheduler and not source.is_dir():
        raise Blur3dError(f"--scheduler shares out a folder, and {source} is one file")
    if flow and (flow.is_file() or flow.resolve() == output.resolve()):
        raise Blur3dError(f"--write-flow names a folder of its own, not {flow}")
    with open_pool(running.workers, running.scheduler) as pool:
        if source.is_dir():
            report = run_folder(task, output, pool, running.overwrite)
        else:
            report = run_file(task, source.name, output, running.workers, running.overwrite)
        flows = run_flow(report, source, flow, pool, running.overwrite) if flow else None
    counts = {
        "done before": report.finished_before,
        "failed": report.failed,
        "other files left out": report.ignored,
    }
    print(f"{report.done} done", *(f"{n} {what}" for what, n in counts.items() if n), sep=", ")
    if report.example:
        print_facts(report.example["name"], report.example, settings)
    print(f"Manifest: {report.manifest}")
    if flows:
        print(f"Flow: {flow}" + f", {flows.failed} failed" * bool(flows.failed))
    return int(report.failed > 0 or bool(flows and flows.failed))


def print_facts(name: str, facts: dict[str, Any], settings: DepthModel) -> None:
    if "camera_from" in facts:
        print(f"Intrinsics of {name}: {facts['camera_from']}")
    if "move" in facts:
        print(f"Motion of {name}: {_in_words(facts, settings)}")


def _in_words(record: dict[str, Any], settings: DepthModel) -> str:
    move, left_out = record["move"], record["travel_left_out"]
    parts = {
        f"a streak of {move['streak'] or 0:.3g} px": move["streak"] is not None,
        f"{1000 * move['exposure']:.3g} ms": move["streak"] is None,
        "from the log": getattr(settings, "imu", None),
        f"{move['turn']:.3g} rad/s": move["turn"],
        f"{move['speed']:.3g} m/s": move["speed"] and not left_out,
        f"a readout of {1000 * move['readout']:.3g} ms": move["readout"],
        "and no travel, which needs --depth": left_out,
    }
    return ", ".join(words for words, holds in parts.items() if holds)
