"""The runtime against the definition, and the passes that are made with it."""

import os
import runpy
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file, save_file

from blur3d.background.pixels import to_tone
from blur3d.restore.network import WEIGHTS, passes, tiles
from blur3d.restore.network.passes import PassConfig, predict
from blur3d.restore.network.runtime import MotionFeatures, Runtime
from blur3d.restore.synthetic import Swing

WALL = to_tone(Swing().sharp(5)[0])


def panned(step, streak, size=(96, 128), wall=WALL):
    """Three frames that move right by `step`, and the sharp middle one."""
    rows, columns = size

    def seen(picture, time):
        return np.roll(picture, time * step, axis=1)[60 : 60 + rows, 60 : 60 + columns].copy()

    blurred = np.sqrt(cv2.blur(wall**2, (streak, 1)))
    return [seen(blurred, time) for time in (-1, 0, 1)], seen(wall, 0)


def gain(frames, sharp, change):
    return 10 * np.log10(
        np.mean((frames[1] - sharp) ** 2) / np.mean((frames[1] + change - sharp) ** 2)
    )


def whole(runtime, frames):
    features, (rows, columns, _) = runtime.motion(frames), frames[1].shape
    return runtime.change(frames, features, np.s_[0:rows, 0:columns]), features.flow


@pytest.mark.parametrize("size", [(96, 128), (160, 64)])
def test_the_runtime_is_the_definition(size):
    torch = pytest.importorskip("torch")
    from blur3d.restore.network.definition import DeblurNet

    frames, _ = panned(9, 7, size)
    with torch.no_grad():
        sharp, flows = DeblurNet.load()(*(torch.tensor(f).permute(2, 0, 1)[None] for f in frames))
    change, flow = whole(Runtime(), frames)
    np.testing.assert_allclose(flow, flows[-1][0].permute(1, 2, 0), atol=1e-3)
    # OpenCV 4 samples at 32nds of a pixel.
    np.testing.assert_allclose(frames[1] + change, sharp[0].permute(1, 2, 0), atol=3e-3)
    assert np.abs(change).max() > 0.1


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_the_shipped_graphs_are_those_of_the_definition():
    onnx = pytest.importorskip("onnx")
    pytest.importorskip("torch")
    graphs = runpy.run_path(Path(__file__).parents[3] / "tools/export_network.py")["graphs"]
    for name, model in graphs():
        shipped = onnx.load(WEIGHTS.with_name(f"{name}.onnx"), load_external_data=False)
        shapes = [{w.name: list(w.dims) for w in m.graph.initializer} for m in (model, shipped)]
        assert shapes[0] == shapes[1]
        assert not any(weight.raw_data for weight in shipped.graph.initializer)


def test_other_weights_are_used(tmp_path):
    weights = {name: values.astype(np.float32) for name, values in load_file(WEIGHTS).items()}
    halved = {name: w / 2 for name, w in weights.items() if name.startswith("restorer.unet.head")}
    save_file(weights | halved, path := tmp_path / "other.safetensors")
    frames, _ = panned(9, 7, (32, 64))
    np.testing.assert_allclose(
        2 * whole(Runtime(path), frames)[0], whole(Runtime(), frames)[0], atol=1e-5
    )


def test_onnx_runtime_reports_to_nobody():
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


@given(st.integers(0, 1000), st.integers(2, 130), st.integers(2, 130))
def test_tiles_cover_what_is_wanted_and_are_bounded(seed, rows, columns):
    cells = np.random.default_rng(seed).random((rows, columns)) < 10.0 ** -(seed % 4)
    weight = np.zeros((tiles.CELL * rows, tiles.CELL * columns))
    for tile in tiles.cover(cells):
        weight[tile] += tiles.feather(tile)
        assert max(weight[tile].shape) <= tiles.MOST_SIDE
    assert (weight[:: tiles.CELL, :: tiles.CELL][cells] > 0).all()


@pytest.mark.slow
def test_tiles_leave_no_seam(monkeypatch):
    frames, sharp = panned(12, 9, (128, 256))
    one = predict(Runtime(), frames, PassConfig(), fast=True).change
    monkeypatch.setattr(tiles, "MOST_SIDE", 128)
    many = predict(Runtime(), frames, PassConfig(), fast=True).change
    assert 0 < (many - one).std(axis=(0, 2)).max() < one.std() / 4
    assert gain(frames, sharp, many) > gain(frames, sharp, one) - 0.2


@pytest.mark.parametrize("options", [{}, {"turned": True}])
def test_every_view_gives_the_flow_in_the_frames_own_axes(options):
    frames, _ = panned(10, 7)
    view = passes._Triplet(frames, 0.8, **options)
    flow = np.median(view.flow(Runtime().motion(view.frames)), axis=(0, 1))
    np.testing.assert_allclose(flow[:4], [-10, 0, 10, 0], atol=0.7)
    np.testing.assert_allclose(flow[4:], [-3.5, 0, 3.5, 0], atol=1.5)


@pytest.mark.slow
def test_a_streak_of_150_px_is_within_reach():
    wall, random = np.full((600, 1400, 3), 0.5, np.float32), np.random.default_rng(0)
    for radius in np.geomspace(150, 10, 200).astype(int).tolist():
        place = random.integers((1400, 600)).tolist()
        cv2.circle(wall, place, radius, random.uniform(0.1, 1, 3).tolist(), -1)
    frames, sharp = panned(190, 151, (540, 960), wall)
    found = predict(Runtime(), frames, PassConfig())
    np.testing.assert_allclose(np.median(found.flow[..., :4], (0, 1)), [-190, 0, 190, 0], atol=3)
    assert gain(frames, sharp, found.change) > 1


class Counting(Runtime):
    """Notes the pixels that the restorer is run on."""

    def change(self, frames, features: MotionFeatures, tile):
        vars(self).setdefault("pixels", []).append(frames[1][tile].size // 3)
        return super().change(frames, features, tile)


def test_still_frames_cost_no_pass_and_sharp_ones_one():
    noise = np.random.default_rng(0).normal(0, 0.01, (3, *WALL.shape)).astype(np.float32)
    assert not predict(runtime := Counting(), list(WALL + noise), PassConfig()).change.any()
    assert not vars(runtime).get("pixels")
    predict(runtime := Counting(), panned(9, 1)[0], PassConfig())
    assert len(runtime.pixels) == 1


def test_only_the_part_that_moves_is_worked_on():
    frames = [cv2.circle(WALL.copy(), (200 + 9 * t, 50), 9, (0.9, 0.9, 0.9), -1) for t in range(3)]
    change = predict(runtime := Counting(), frames, PassConfig(), fast=True).change
    assert sum(runtime.pixels) < WALL[..., 0].size / 4
    assert not change[90:].any()
