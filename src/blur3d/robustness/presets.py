"""The experiments at three sizes."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from blur3d.errors import Blur3dError
from blur3d.robustness.settings import Architecture, Blur, BlurModel, Job, Network, Schedule, Task

PresetName = Literal["smoke", "cpu", "paper"]

FINETUNING_SHARE = 0.1
"""Finetuning's learning rate as a share of the others'. The paper says only that it is lower."""


@dataclass(frozen=True)
class Preset:
    network: Network
    first: Schedule
    """Training from the backbone's weights."""
    second: Schedule
    """Training that continues from a sharp model."""
    shared: bool
    """Whether all recipes continue from one sharp model. In the paper only Finetuning does."""
    blur: Blur
    limit: int | None = None
    """At most this many training and test images."""
    probability: float = 0.5
    seed: int = 0
    motion: str | None = None

    def job(self, recipe: str, continued: bool) -> Job:
        schedule = self.second if continued else self.first
        if recipe == "finetuning":
            schedule = replace(schedule, rate=schedule.rate * FINETUNING_SHARE)
        return Job(
            self.network, schedule, recipe, self.probability, self.blur, self.seed, self.motion
        )


def _paper(network: Network, schedule: Schedule) -> Preset:
    finetuning = replace(schedule, steps=schedule.steps // 5, warm_up=0)
    return Preset(network, schedule, finetuning, shared=False, blur=Blur("paper", "model"))


def _cpu(network: Network, schedule: Schedule, steps: int, rate: float) -> Preset:
    second = replace(schedule, steps=steps, rate=rate)
    return Preset(network, schedule, second, shared=True, blur=_CPU_BLUR[network.task])


def _smoke(preset: Preset, network: Network) -> Preset:
    schedule = replace(preset.first, steps=4, batch=2, crop=64, warm_up=0)
    second = replace(schedule, steps=3)
    # It blurs every image: by chance, none of so few might be.
    return replace(preset, network=network, first=schedule, second=second, limit=4, probability=1.0)


_RESNET18, _MIT_B0 = "resnet18.a1_in1k", "nvidia/mit-b0"
# At these small sizes the usual levels cost a sharp model next to nothing. These settings were
# chosen on validation images: see docs/experiments.md.
_CPU_BLUR = {
    "segmentation": Blur(depth="prior", near=20.0, strength=2.0),
    "depth": Blur(depth="street", near=20.0, strength=4.0),
}
_CROPS = Schedule(4000, 4, 2e-3, 0.5, warm_up=20, crop=160, zoom=(0.8, 1.3), balance=0.5)
_TRIPLETS = Schedule(2400, 4, 1e-3, decay="cosine", warm_up=20, zoom=(1.0, 1.4))
_MONO = Network(
    "resnetmono", _RESNET18, scale=0.25, size=(80, 256), quick_start=True, stages=2, width=64
)

_PAPER = (
    _paper(
        Network("deeplabv3plus", "resnet50.a1_in1k"),
        Schedule(30_000, 16, 0.1, 0.1, "sgd", weight_decay=1e-4, crop=768),
    ),
    _paper(
        Network("segformer", _MIT_B0),
        Schedule(160_000, 16, 6e-4, 0.1, decay="linear", warm_up=1500, crop=1024, zoom=(0.5, 2)),
    ),
    _paper(
        Network("litemono", _RESNET18, size=(320, 1024)),
        Schedule(30 * 39_810 // 12, 12, 1e-4, decay="cosine"),  # 30 epochs of Eigen's split.
    ),
)
_CPU = (
    _cpu(
        Network("deeplabv3plus", _RESNET18, scale=0.75, stages=4, width=64, rates=(2, 4, 6)),
        _CROPS,
        steps=1200,
        rate=1e-3,
    ),
    _cpu(
        Network("segformer", _MIT_B0, scale=0.75),
        replace(_CROPS, rate=1e-3, backbone_share=0.2),
        steps=1200,
        rate=5e-4,
    ),
    _cpu(_MONO, _TRIPLETS, steps=800, rate=4e-4),
    _cpu(replace(_MONO, architecture="litemono", size=(64, 208)), _TRIPLETS, steps=800, rate=4e-4),
)
_SMOKE = tuple(
    _smoke(cpu, replace(cpu.network, pretrained=False, scale=0.5, size=(48, 160)))
    for cpu in sorted(_CPU, key=lambda cpu: cpu.network.architecture == "resnetmono")
)


@dataclass(frozen=True)
class Setup:
    """A preset, and changes to it."""

    preset: PresetName = "cpu"
    """paper: the paper's settings, for a GPU. cpu: a small network, for two cores. smoke: a few
    steps on four images, to try the machinery."""
    network: Architecture | None = None
    """By default deeplabv3plus for segmentation, litemono for depth (cpu preset: resnetmono)."""
    backbone: str | None = None
    """Another timm ResNet; for SegFormer, another hub name or a folder. Its default, NVIDIA's
    MiT-B0, is for non-commercial use only."""
    scale: float | None = None
    """Segmentation networks see images resized by this. The cpu preset suits 480×360 images."""
    steps: int | None = None
    """Steps of every stage of training."""
    batch: int | None = None
    """Images a step, over all processes."""
    rate: float | None = None
    """The learning rate."""
    probability: float | None = None
    """The share of training images that are blurred: 0.5, or all in the smoke preset."""
    depth: str | None = None
    """Depth for DMBA: model (Depth Anything V2), model:NAME, prior, labels, ground, street,
    sensor, or a folder of depth maps. By default model in the paper preset; else prior, or street
    for the depth task."""
    depth_scale: float | None = None
    """Units a metre of the depth maps in that folder."""
    near: float | None = None
    """The data set's near depth in metres, which sets the path lengths.
    By default each image's own in the paper preset, else 20."""
    strength: float | None = None
    """Multiplies the length of L1, L2 and L3. It is 1 in the paper preset."""
    model: BlurModel | None = None
    """DMBA's blur model. By default paper in the paper preset, else physical."""
    motion: str | None = None
    """The motion recipe's blur: a platform, or a motion.json such as `blur3d tolerance` writes.
    By default a car's, at 1/60 to 1/30 s and up to --strength rad/s."""
    seed: int = 0
    """Of the weights, the crops and all blur."""

    def resolve(self, task: Task) -> Preset:
        presets = {"smoke": _SMOKE, "cpu": _CPU, "paper": _PAPER}[self.preset]
        fitting = [
            preset
            for preset in presets
            if preset.network.task == task and self.network in (None, preset.network.architecture)
        ]
        if not fitting:
            raise Blur3dError(f"{self.network} is not a network for {task}; leave out --network")
        base = fitting[0]
        schedule = self._given("steps", "batch", "rate")
        return replace(
            base,
            network=replace(base.network, **self._given("backbone", "scale")),
            first=replace(base.first, **schedule),
            second=replace(base.second, **schedule),
            blur=replace(
                base.blur, **self._given("depth", "depth_scale", "near", "strength", "model")
            ),
            seed=self.seed,
            **self._given("probability", "motion"),
        )

    def _given(self, *names: str) -> dict[str, Any]:
        return {name: value for name in names if (value := getattr(self, name)) is not None}
