"""Fits the weights in src/blur3d/restore/gates.json to sharp truth, on the tuning clips alone.

    python benchmarks/restore_gates.py --work WORK

In each cell the result is a weighted sum of four changes, so its squared error follows from their
products with each other and with the truth. Those are gathered once, and kept in WORK.
"""

import json
from pathlib import Path

import cv2
import numpy as np
import torch
import tyro
from restore_clips import Clip, clip, tool

from blur3d.background.pixels import gaussian, grey, resize, to_tone, warp
from blur3d.colour import SRGB
from blur3d.io.video import read_video, write_video
from blur3d.restore import clip as clips
from blur3d.restore import gates, plan
from blur3d.restore.consistency import MOST_GAIN
from blur3d.restore.layers import join
from blur3d.restore.layers.fit import LayerConfig, fit, refine
from blur3d.restore.reader import VideoReader
from blur3d.restore.restored import checked_prediction
from blur3d.restore.shots import scan
from blur3d.restore.span import SpanEstimate, estimate_span
from blur3d.restore.synthetic import Swing, to_codes

# clip, frames, how much it counts. Moving cameras are few, and so count for more.
# -fast is one pass, -jumps has its frames shuffled, and in -lucky every third frame is sharp.
LESSONS = (
    ("phone-robot04", range(0, 30, 3), 4),
    ("handheld-walk", range(20, 26), 2),
    ("balance-cam01", range(20), 1),
    ("balance-cam04", range(20), 1),
    ("balance-cam04-jumps", range(8), 0.3),
    ("balance-cam04-lucky", range(3, 12), 0.3),
    ("hand", (*range(16, 26), *range(55, 80)), 1.5),
    ("hand-long", range(36, 48), 0.5),
    ("hand-short", range(30, 54), 0.5),
    ("hand-full-shutter", range(84, 112), 1),
    ("hand-full-shutter-fast", range(84, 120), 0.5),
    ("lab-long", range(7), 1),
    ("mouse", range(12), 2),
    *((name, range(6, 14), 1) for name in ("athlete", "slide", "bounce", "pair")),
    ("swung", range(10), 1),
    ("handheld-walk-sharp", range(41, 45), 0),
    ("balance-cam04-sharp", range(3, 9), 0),
    ("hand-sharp", range(66, 72), 0),
)
CELLS_A_FRAME = 600
SHARP_ERROR = 10**-4.7
"""A sharp frame may change by this mean square, which is 47 dB."""
LOSS_PRICE, WEIGHT_PRICE = 8, 0.002


def lesson_clip(name: str, data: Path, work: Path) -> Clip:
    base, _, variant = name.rpartition("-")
    if name != "swung" and variant not in ("jumps", "lucky"):
        return clip(name.removesuffix("-fast"), data, work)
    if name == "swung":
        scene, rng = Swing(1.5, swung=True), np.random.default_rng(0)
        light = [scene.exposed(time, 0.9) for time in range(16)]
        filmed = [to_codes(each + rng.normal(0, 0.003, each.shape)) for each in light]
        sharp = [to_codes(scene.sharp(time)[0]) for time in range(16)]
    else:
        source = clip(base, data, work)
        filmed, sharp = list(read_video(source.video)), source.sharp()
    if variant == "jumps":
        filmed, sharp = ([each[n] for n in (3, 9, 5, 12, 1, 7, 10, 2)] for each in (filmed, sharp))
    if variant == "lucky":
        filmed[1::3] = sharp[1::3]
    made = Clip(work / f"{name}.mp4", work / f"{name}.mkv")
    for path, frames in (made.video, filmed), (made.truth, sharp):
        write_video(path, frames, 30, crf=8, full_chroma=True)
    return made


def gather(name: str, numbers: range, data: Path, work: Path) -> dict[str, np.ndarray]:
    """For a sample of cells: their frame, their cues, and the products of their changes."""
    source, fast, rng = lesson_clip(name, data, work), "-fast" in name, np.random.default_rng(0)
    reader, truth, rows = VideoReader.open(source.video), source.sharp(), []
    whole = range(reader.info.frame_count)
    scans = [scan(reader, whole, follow=not (fast or "-sharp" in name))]
    surveys = {(): SpanEstimate()}
    for stretch in plan.stretches(reader.info, whole, scans):
        run = clips.Clip(reader, stretch.exposures, fast=fast)
        for index, exposure in enumerate(stretch.exposures):
            if (number := exposure.frames.start) not in numbers or number not in stretch.frames:
                continue
            if stretch.span not in surveys:
                surveys[stretch.span] = estimate_span(reader, stretch.span)
            if found := frame_lesson(run, index, surveys[stretch.span]):
                changes, cues = found
                wanted, valid = target(
                    source, truth[number], run.tones(index), changes[0], reader, data
                )
                rows.append(sampled(np.stack([*changes, wanted], -1) * valid, cues, rng))
    for number, row in enumerate(rows):
        row["frame"] = np.full(len(row["products"]), number)
    return {key: np.concatenate([row[key] for row in rows]) for key in rows[0]} if rows else {}


def frame_lesson(run: clips.Clip, index: int, found: SpanEstimate) -> tuple[list, dict] | None:
    answer, evidence = checked_prediction(run, index)
    if evidence is None:
        return None
    changes = [answer.change, evidence.pull]
    cues = {f"network/{cue}": plane for cue, plane in evidence.cues.items()}
    cues["bound"] = evidence.bound
    names = {"reach", *gates.WEIGHTS["layers"], *gates.WEIGHTS["sharpness"]} - {"constant"}
    cues |= {f"layers/{cue}": 0 * evidence.power for cue in names}
    if not (found.shutter and (window := run.window(index, found.plate))):
        return [*changes, 0 * answer.change, 0 * answer.change], cues
    level = fit(window, found.shutter, run.reader.brightest, LayerConfig())
    finest = refine(level, window.finest, run.reader.brightest, LayerConfig())
    for cue, plane in (join.cues(level, evidence.power) | {"reach": join.reach(level)}).items():
        cues[f"layers/{cue}"] = resize(window.pasted(plane), evidence.power.shape)
    return [*changes, *(window.pasted(c, cv2.INTER_CUBIC) for c in finest.changes)], cues


def target(source: Clip, sharp, recording, change, reader: VideoReader, data: Path) -> tuple:
    """The true change, and where it is known. A second camera's truth is bent onto the frame."""
    tones = to_tone(SRGB.to_linear(sharp / np.float32(255)) / np.float32(reader.white))
    if source.aligned:
        return tones - recording, 1
    unaligned, codes = tool(data, "unaligned"), to_codes(reader.light(recording + change))
    valid = unaligned["bent"](codes, sharp)[1].astype(np.float32)
    apart = warp(tones, unaligned["flow"](codes, sharp), method=cv2.INTER_CUBIC) - recording
    tint = gaussian(apart * valid[..., None], 16) / (gaussian(valid, 16)[..., None] + 1e-3)
    return apart - tint, valid[..., None, None]


def sampled(stack: np.ndarray, cues: dict, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Cells are drawn by the size of their changes, and weighted so as to stand for all."""
    (rows, columns), side = next(iter(cues.values())).shape, gates.CELL_PX
    cells = stack[: rows * side, : columns * side].reshape(rows, side, columns, -1, 5)
    cells = cells.swapaxes(1, 2).reshape(rows * columns, -1, 5)
    products = cells.swapaxes(1, 2) @ cells / stack[..., 0].size
    size = products[:, 0, 0] + products[:, 2, 2]
    chance = np.minimum(CELLS_A_FRAME * size / size.sum(), 1)
    drawn = rng.random(len(size)) < chance
    return {cue: plane.ravel()[drawn] for cue, plane in cues.items()} | {
        "products": products[drawn] / chance[drawn, None, None],
        "error": np.array([grey(stack[..., 4] ** 2).mean()]),
    }


def errors(lesson: dict[str, torch.Tensor], weights: dict) -> torch.Tensor:
    """Each frame's, after restoring. It is `gated_change` and `restored._join` by cell."""

    def gate(name: str, source: str) -> torch.Tensor:
        cues = (cue for cue in weights[name] if cue != "constant")
        terms = (weights[name][cue] * lesson[f"{source}/{cue}"] for cue in cues)
        return torch.sigmoid(sum(terms) + weights[name]["constant"])

    trust, sharpness = (
        gate("layers", "layers") * lesson["layers/reach"],
        gate("sharpness", "layers"),
    )
    gain = (1 - trust) * torch.minimum(MOST_GAIN * gate("network", "network"), lesson["bound"])
    parts = gain, 1 - trust, trust * sharpness, trust * (1 - sharpness)
    mix, products = torch.stack(parts, 1), lesson["products"]
    more = torch.einsum("ci,cij,cj->c", mix, products[:, :4, :4], mix)
    more = more - 2 * (mix * products[:, :4, 4]).sum(1)
    return lesson["error"].index_add(0, lesson["frame"], more).clip(min=0.03 * lesson["error"])


def cost(lessons: dict, weights: dict, show: bool = False) -> torch.Tensor:
    """Less the mean gain in dB, plus a price on any frame that loses and on large weights."""
    total = sum(w**2 for group in weights.values() for k, w in group.items() if k != "constant")
    total, counts = WEIGHT_PRICE * total, sum(count for count, _ in lessons.values())
    for name, (count, lesson) in lessons.items():
        before, after = lesson["error"].clip(min=SHARP_ERROR), errors(lesson, weights) + 1e-7
        gain, gains = 10 * (before.sum() / after.sum()).log10(), 10 * (before / after).log10()
        total = total + (LOSS_PRICE * (-gains).clip(0, 2).mean() - count * gain) / counts
        if show:
            print(f"{name}: {gain:.2f} dB, and {gains.min():.2f} in the worst frame")
    return total


def main(work: Path, data: Path = Path("../shared/data")) -> None:
    """Improves the weights in the file, starting from them.

    Args:
        work: Where the clips and what is gathered from them go.
        data: The reference data, with tools/ beside it.
    """
    work.mkdir(parents=True, exist_ok=True)
    lessons = {}
    for name, numbers, count in LESSONS:
        if not (path := work / f"{name}.npz").exists():
            np.savez(path, **gather(name, numbers, data, work))
        if stored := {key: torch.tensor(values) for key, values in np.load(path).items()}:
            lessons[name] = count, {k: v if k == "frame" else v.double() for k, v in stored.items()}
    weights = {
        name: {cue: torch.tensor(w).double().requires_grad_() for cue, w in group.items()}
        for name, group in gates.WEIGHTS.items()
    }
    flat = [weight for group in weights.values() for weight in group.values()]
    optimiser = torch.optim.LBFGS(flat, max_iter=60, line_search_fn="strong_wolfe")

    def step() -> torch.Tensor:
        optimiser.zero_grad()
        (total := cost(lessons, weights)).backward()
        return total

    optimiser.step(step)
    cost(lessons, weights, show=True)
    rounded = {n: {k: round(w.item(), 2) for k, w in group.items()} for n, group in weights.items()}
    gates.FILE.write_text(json.dumps(rounded, indent=2) + "\n")


if __name__ == "__main__":
    tyro.cli(main)
