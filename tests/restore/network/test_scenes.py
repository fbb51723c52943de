from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from skimage import data as samples

from blur3d.colour import to_linear, to_srgb
from blur3d.restore.network.definition import DeblurNet
from blur3d.restore.network.training.scenes import Sampler, SceneConfig, draw_scene, render
from blur3d.restore.network.training.scenes.codec import CodecConfig, draw_codec
from blur3d.restore.network.training.scenes.compositor import Compositor
from blur3d.restore.network.training.scenes.degradation import Degradation
from blur3d.restore.network.training.scenes.exposure import Response, Shutter
from blur3d.synth.noise import Noise

SIZE = 96
USUAL = SceneConfig()
PERFECT = Degradation((1, 1, 1), Noise(0, 0), 0, 0, None, 65535)


def as_photograph(pixels):
    return torch.tensor(pixels).permute(2, 0, 1)


def clouds(seed):
    """Smooth enough to be sampled twice, and with contrast everywhere."""
    smooth = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(200, 200, 3)), (0, 0), 4)
    return as_photograph((128 + 40 * smooth / smooth.std()).clip(0, 255).astype(np.uint8))


CLOUDS = [clouds(0), clouds(1)]


def moving(config=USUAL, **changes):
    """Everything moves, by 8 to 40 of the scene's 256 pixels a frame."""
    changes = {"still_share": 0, "fast_share": 0, "speed": (8, 40)} | changes
    camera, things = (replace(c, **changes) for c in (config.motion.camera, config.motion.things))
    motion = replace(config.motion, camera=camera, things=things)
    return replace(config, motion=motion, missing_share=0, shadow_share=0, absent_share=0)


def drawn(seed, config, exposure=0.8):
    """With sharp neighbours and a perfect camera."""
    scene = draw_scene(Sampler(seed), config, len(CLOUDS))
    shutter = Shutter({-1: 0, 0: exposure, 1: 0})
    return replace(scene, shutter=shutter, response=Response(), recording=PERFECT)


def filmed(scene):
    """The four pictures as H×W×3, and the four moves of every pixel as H×W×2 in pixels."""
    *pictures, flow = (each[0].permute(1, 2, 0).numpy() for each in render([scene], CLOUDS, SIZE))
    return *pictures, [4 * cv2.resize(move, (SIZE, SIZE)) for move in np.split(flow, 4, axis=2)]


def fetched(picture, move):
    """The picture at each pixel plus its move. NaN where either place is near the border."""
    places = np.dstack(np.meshgrid(range(SIZE), range(SIZE))).astype(np.float32) + move
    found = cv2.remap(picture, places, None, cv2.INTER_LINEAR, borderValue=[np.nan] * 3)
    return found[2:-2, 2:-2]


def levels_off(found, wanted):
    return 255 * abs(found - wanted[2:-2, 2:-2]).mean(2)


@pytest.mark.parametrize("seed", range(8))
def test_the_flows_lead_to_the_neighbours_and_to_the_ends_of_the_exposure(seed):
    scene = drawn(seed, replace(moving(erratic_share=seed % 2), cut_outs=0))
    before, _, after, sharp, moves = filmed(scene)
    compositor = Compositor(scene, CLOUDS, SIZE)
    ends = (
        to_srgb(compositor.mean(0, np.array([t]))[:3]).permute(1, 2, 0).numpy() for t in (-0.4, 0.4)
    )
    for picture, move in zip((before, after, *ends), moves, strict=True):
        error = np.nanmean(levels_off(fetched(picture, move), sharp))
        assert error < min(0.8, np.nanmean(levels_off(fetched(picture, 0 * move), sharp)) / 3)


@pytest.mark.parametrize("seed", range(4))
def test_a_cut_out_has_its_own_flow(seed):
    config = replace(USUAL, cut_outs=1, outlines=replace(USUAL.outlines, radius=(40, 50)))
    scene = drawn(seed, moving(config))
    before, _, after, sharp, moves = filmed(scene)
    *_, backdrop, backdrop_moves = filmed(replace(scene, layers=scene.layers[:1]))
    covered = cv2.erode(np.uint8(abs(sharp - backdrop).max(2) > 0.01), np.ones((9, 9)))
    inside = covered[2:-2, 2:-2] > 0
    assert inside.sum() > 100
    for picture, own, behind in zip((before, after), moves, backdrop_moves, strict=False):
        error, other = (levels_off(fetched(picture, m), sharp)[inside] for m in (own, behind))
        assert np.nanmean(error) < min(0.8, np.nanmean(other) / 3)


@pytest.mark.parametrize("seed", range(4))
def test_the_blur_is_the_mean_light_along_the_flow(seed):
    steady = {"tremor": 0, "turn": 0, "bend": 0, "acceleration": 0, "erratic_share": 0}
    _, now, _, sharp, (*_, start, end) = filmed(
        drawn(seed, replace(moving(speed=(30, 60), **steady), cut_outs=0))
    )
    moves = (-start - share * (end - start) for share in (np.arange(50).astype("f") + 0.5) / 50)
    streak = np.array([fetched(sharp, move) for move in moves])
    error = np.nanmean(levels_off(to_srgb(to_linear(streak).mean(0)), now))
    assert error < min(0.3, np.nanmean(levels_off(streak.mean(0), now)) / 3)


def test_a_blended_frame_is_copies_and_its_sharp_frame_the_middle_one():
    shutter = Shutter({0: 0.9}, copies=3, duty=0.5)
    assert shutter.offsets(0, 5) == pytest.approx(
        [-0.3375, -0.2625, -0.0375, 0.0375, 0.2625, 0.3375]
    )
    assert shutter.wanted == pytest.approx(0.15)


def test_a_clipped_lamp_holds_more_light_and_comes_back_white():
    response, colours = Response(0.9, lamp_light=4), torch.tensor([[[0.2, 0.9, 1]]] * 3)
    light = response.light(colours)
    assert light[0, 0].tolist() == pytest.approx([0.0331**0.9, 0.7874**0.9, 5], rel=1e-3)
    assert torch.allclose(response.colours(light), colours, atol=1e-5)


def test_grain_stays_in_what_is_sharp_and_goes_with_the_blur():
    grainy = replace(PERFECT, noise=Noise(seed=0), codec=draw_codec(Sampler(0), CodecConfig(), 3))
    config = replace(moving(speed=(50, 60)), cut_outs=0)
    for scene in drawn(0, config, exposure=0), drawn(0, moving(still_share=1)):
        _, now, _, sharp, _ = filmed(replace(scene, recording=grainy))
        assert abs(now - filmed(scene)[1]).mean() > 1 / 255
        assert sharp == pytest.approx(now, abs=1e-5)
    scene = drawn(0, config)
    assert filmed(replace(scene, recording=grainy))[3] == pytest.approx(filmed(scene)[3], abs=1e-3)


def test_the_codec_loses_as_much_as_its_step_says():
    grey = torch.rand(3, 1, 32, 32, generator=torch.manual_seed(0)).expand(-1, 3, -1, -1)
    for step in 1, 10:
        codec = draw_codec(Sampler(0), CodecConfig((step, step), unevenness=0, slope=(0, 0)), 3)
        # Errors that lie evenly between −1/3 and 2/3 of a step have a third of it as their RMS.
        assert 255 * (codec.apply(grey) - grey).std().item() == pytest.approx(step / 3, rel=0.05)


def test_a_missing_neighbour_is_the_frame_itself_or_a_foreign_one_and_has_no_flow():
    scene, foreign = drawn(0, moving()), drawn(1, moving())
    for stand_in, changes in (scene, {}), (foreign, {"foreign": foreign}):
        before, _, after, _, (back, on, *_) = filmed(replace(scene, missing=(-1,), **changes))
        assert np.array_equal(before, filmed(stand_in)[1])
        assert np.array_equal(after, filmed(scene)[2])
        assert abs(back).max() == 0 < abs(on).mean()


def test_the_hard_cases_have_their_shares():
    scenes = [draw_scene(Sampler(seed), USUAL, 9) for seed in range(300)]
    streaks = np.array(
        [max(each.motion.streak(0, s.shutter.exposures[0]) for each in s.layers) for s in scenes]
    )
    knocked = [s.layers[0].motion.camera.course.knock.any() for s in scenes]
    assert 0.08 < np.mean(streaks == 0) < 0.25
    assert 0.08 < np.mean(streaks > 80) < 0.3
    assert 0.04 < np.mean(knocked) < 0.15


def test_any_scene_is_in_range_and_depends_on_its_seed_alone():
    def clips(seeds):
        return render([draw_scene(Sampler(seed), USUAL, 2) for seed in seeds], CLOUDS, 64)

    many = clips(range(30))
    assert all(0 <= pictures.min() <= pictures.max() <= 1 for pictures in many[:4])
    assert many.flow.shape == (30, 8, 16, 16)
    assert many.flow.isfinite().all()
    assert all(torch.equal(one[0], each[7]) for one, each in zip(clips([7]), many, strict=True))


def test_scenes_are_rendered_wholly_on_the_photographs_device(monkeypatch):
    """A tensor without values refuses to be read, or to be mixed with one on the CPU."""
    generator = torch.Generator()
    monkeypatch.setattr(torch, "Generator", lambda device: generator)
    config = replace(USUAL, recording=replace(USUAL.recording, coded_share=1))
    clips = render([draw_scene(Sampler(0), config, 1)], [CLOUDS[0].to("meta")], 64)
    assert all(each.is_meta for each in clips)


@torch.no_grad()
def test_the_shipped_weights_restore_these_scenes_and_find_their_flows():
    photographs = [as_photograph(samples.astronaut()), as_photograph(samples.coffee())]
    shutter = Shutter({-1: 0.8, 0: 0.8, 1: 0.8})
    scenes = [replace(drawn(seed, moving(erratic_share=0)), shutter=shutter) for seed in range(3)]
    clips = render(scenes, photographs, 128)
    sharp, flows = DeblurNet.load()(*clips[:3])
    assert (sharp - clips.sharp).square().mean() < 0.6 * (clips.now - clips.sharp).square().mean()
    for found, true in zip(flows[-1].split(2, 1), clips.flow.split(2, 1), strict=True):
        # Another sign, order or unit would show in the slope. No flow at all would miss by 1.
        assert 0.7 < (found * true).sum() / found.square().sum() < 1.4
        assert (found - true).square().sum() / true.square().sum() < 0.5
