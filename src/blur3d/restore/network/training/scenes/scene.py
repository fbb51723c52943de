"""A scene: all the numbers that decide a training clip, and how they are drawn."""

from dataclasses import dataclass, field, replace

from blur3d.restore.network.training.scenes.degradation import (
    Degradation,
    DegradationConfig,
    draw_degradation,
)
from blur3d.restore.network.training.scenes.exposure import (
    ExposureConfig,
    Response,
    Shutter,
    draw_response,
    draw_shutter,
)
from blur3d.restore.network.training.scenes.motion import (
    SIDE,
    CameraMotion,
    LayerMotion,
    MotionConfig,
    draw_camera,
    draw_motion,
)
from blur3d.restore.network.training.scenes.outlines import Outline, ShapeConfig, draw_outline
from blur3d.restore.network.training.scenes.sampler import Sampler, Span, Vector
from blur3d.restore.network.training.scenes.textures import Texture, TextureConfig, draw_texture


@dataclass(frozen=True)
class SceneConfig:
    """A share is that of the scenes, or of their layers or frames, that have a property."""

    cut_outs: int = 3
    absent_share: float = 0.25
    shadow_share: float = 0.08
    shadow_opacity: Span = (0.15, 0.5)
    """At most a half, so that the true flow is that of what lies in the shadow."""
    upright_share: float = 0.5
    dark_share: float = 0.15
    dark_brightness: Span = (0.3, 1)
    missing_share: float = 0.07
    """For each neighbour. The frame itself stands in for it, as at the ends of a video."""
    foreign_share: float = 0.15
    """Where one is missing, another scene stands in this often, as at an unnoticed cut."""
    outlines: ShapeConfig = field(default_factory=ShapeConfig)
    textures: TextureConfig = field(default_factory=TextureConfig)
    motion: MotionConfig = field(default_factory=MotionConfig)
    exposure: ExposureConfig = field(default_factory=ExposureConfig)
    recording: DegradationConfig = field(default_factory=DegradationConfig)


@dataclass(frozen=True)
class SceneLayer:
    texture: Texture
    outline: Outline | None
    """The backdrop has none."""
    opacity: float
    centre: Vector
    angle: float
    motion: LayerMotion


@dataclass(frozen=True)
class TrainingScene:
    layers: tuple[SceneLayer, ...]
    """From the backdrop to the front."""
    shutter: Shutter
    response: Response
    recording: Degradation
    missing: tuple[int, ...]
    """Which of the frames −1 and 1 were not filmed."""
    foreign: "TrainingScene | None" = None
    """What they show, if not the middle frame."""


def draw_scene(sampler: Sampler, config: SceneConfig, photographs: int) -> TrainingScene:
    """`photographs` is how many there are to choose from."""
    camera = draw_camera(sampler, config.motion)
    brightness = (
        sampler.uniform(*config.dark_brightness) if sampler.chance(config.dark_share) else 1
    )
    cut_outs = sum(not sampler.chance(config.absent_share) for _ in range(config.cut_outs))
    scene = TrainingScene(
        layers=tuple(
            _draw_layer(sampler, config, photographs, camera, brightness, cut_out=number > 0)
            for number in range(1 + cut_outs)
        ),
        shutter=draw_shutter(sampler, config.exposure),
        response=draw_response(sampler, config.exposure),
        recording=draw_degradation(sampler, config.recording),
        missing=tuple(frame for frame in (-1, 1) if sampler.chance(config.missing_share)),
    )
    if scene.missing and sampler.chance(config.foreign_share):
        foreign = draw_scene(sampler, replace(config, missing_share=0), photographs)
        return replace(scene, foreign=foreign)
    return scene


def _draw_layer(
    sampler: Sampler,
    config: SceneConfig,
    photographs: int,
    camera: CameraMotion,
    brightness: float,
    cut_out: bool,
) -> SceneLayer:
    shadow = cut_out and sampler.chance(config.shadow_share)
    centre = sampler.rng.uniform(-SIDE, SIDE, 2) * (0.3 if cut_out else 0.06)
    return SceneLayer(
        texture=draw_texture(
            sampler, config.textures, photographs, brightness * (not shadow), cut_out
        ),
        outline=draw_outline(sampler, config.outlines) if cut_out else None,
        opacity=sampler.uniform(*config.shadow_opacity) if shadow else 1,
        centre=centre,
        angle=sampler.rng.normal(0, 0.03)
        if sampler.chance(config.upright_share)
        else sampler.angle(),
        motion=draw_motion(sampler, config.motion, camera, centre if cut_out else None),
    )
