"""What an experiment can vary. Nothing here loads PyTorch."""

from dataclasses import dataclass, field
from typing import Literal

from blur3d.errors import Blur3dError

Task = Literal["segmentation", "depth"]
Architecture = Literal["deeplabv3plus", "segformer", "litemono", "resnetmono"]
BlurModel = Literal["physical", "paper"]

RECIPES = {
    "pretrained": "Pretrained",
    "finetuning": "Finetuning",
    "mba": "MBA",
    "randmba": "RandMBA",
    "ccmba": "CCMBA",
    "dmba": "DMBA",
    "ccmba+dmba": "CCMBA+DMBA",
    "dmba+rotation": "DMBA+rotation",
    "dmba+noise": "DMBA+noise",
    "motion": "Motion",
    "albumentations": "albumentations",
}
"""Names and titles. The first seven are the paper's."""

MAX_STRENGTH = 7

PAPER_SETS = ("sharp", "L1", "L2", "L3")
INDEPENDENT_SETS = ("kernel-L3", "handheld-L3")
"""Blur that DMBA did not make. Each kind exists at every level, as do `turning` and `rolling`."""
REAL = "real"
"""The test set of real blurred and sharp pairs."""


def paper_recipes(task: Task) -> tuple[str, ...]:
    """CCMBA needs class labels, which depth data lacks."""
    return tuple(name for name in list(RECIPES)[:7] if task != "depth" or "ccmba" not in name)


@dataclass(frozen=True)
class Network:
    """A network, and the resolution at which it sees images."""

    architecture: Architecture
    backbone: str
    """timm's name of the ImageNet encoder (Lite-Mono: of its pose network), or SegFormer's hub
    name or folder."""
    pretrained: bool = True
    """Whether the backbone starts from its published weights."""
    scale: float = 1.0
    """Segmentation: images are resized by this. Depth: the pose network's input is."""
    size: tuple[int, int] = (320, 1024)
    """A depth network's input, height and width."""
    quick_start: bool = False
    """Ours, for training depth in a few hundred steps: disparity has a mean of 1 in place of a
    sigmoid, which saturates at a high learning rate; and the pose starts as driving ahead, and is
    corrected by aligning the frames."""
    stages: int = 5
    """How many of the backbone's five stages DeepLabV3+ or the pose network keeps."""
    width: int = 256
    """Channels of DeepLabV3+'s or the pose network's decoder."""
    rates: tuple[int, int, int] = (6, 12, 18)
    """Dilations of DeepLabV3+'s pyramid."""

    def __post_init__(self) -> None:
        if not 0 < self.scale <= 4:
            raise Blur3dError(f"the scale is above 0 and at most 4, not {self.scale}")

    @property
    def task(self) -> Task:
        return "depth" if self.architecture in ("litemono", "resnetmono") else "segmentation"


@dataclass(frozen=True)
class Schedule:
    """One stretch of training."""

    steps: int
    batch: int
    """Images a step, over all processes."""
    rate: float
    """The highest learning rate."""
    backbone_share: float = 1.0
    """The backbone's learning rate, as a share of `rate`."""
    optimiser: Literal["sgd", "adamw"] = "adamw"
    weight_decay: float = 0.01
    decay: Literal["poly", "linear", "cosine"] = "poly"
    warm_up: int = 0
    crop: int = 768
    """Segmentation: the side of the square crops."""
    zoom: tuple[float, float] = (1.0, 1.0)
    """The range of random resizing before the crop. For depth it starts at 1 or more."""
    balance: float = 0.0
    """Segmentation: a class's weight in the loss is its frequency to the power of minus this."""
    jitter: float = 0.2
    """Brightness, contrast and saturation change by up to this share."""

    def __post_init__(self) -> None:
        if self.steps < 1 or self.batch < 2 or not self.rate > 0:
            raise Blur3dError(
                "training needs at least 1 step, 2 images a batch and a learning rate above 0, "
                f"not {self.steps}, {self.batch} and {self.rate}"
            )


@dataclass(frozen=True)
class Blur:
    """How DMBA blurs, in training and in the test sets."""

    model: BlurModel = "physical"
    """The blur model."""
    depth: str = "model"
    """model (Depth Anything V2), model:NAME, prior, labels, ground, street, sensor, or a folder of
    depth maps."""
    depth_scale: float | None = None
    """Units a metre of the depth maps in that folder."""
    near: float | None = None
    """The data set's near depth in metres, which sets the path lengths. By default each image's."""
    strength: float = 1.0
    """Multiplies the length of L1, L2 and L3, for every recipe and test set."""

    def __post_init__(self) -> None:
        if not 0 < self.strength <= MAX_STRENGTH:
            raise Blur3dError(
                f"the strength is above 0 and at most {MAX_STRENGTH}, not {self.strength}"
            )


@dataclass(frozen=True)
class Job:
    """The training of one model."""

    network: Network
    schedule: Schedule
    recipe: str = "pretrained"
    probability: float = 0.5
    """The share of training images that the recipe blurs."""
    blur: Blur = field(default_factory=Blur)
    seed: int = 0
    motion: str | None = None
    """The motion recipe's platform or file."""

    def __post_init__(self) -> None:
        if self.recipe not in RECIPES:
            raise Blur3dError(f"a recipe is one of {', '.join(RECIPES)}, not {self.recipe!r}")
        if "ccmba" in self.recipe and self.network.task == "depth":
            raise Blur3dError(f"{self.recipe} needs class labels, which depth data lacks")
        if not 0 <= self.probability <= 1:
            raise Blur3dError(f"a probability lies between 0 and 1, not {self.probability}")
        if self.seed < 0:
            raise Blur3dError(f"a seed is 0 or more, not {self.seed}")


@dataclass(frozen=True)
class Machine:
    """How to run. On a CPU, none of it but the precision changes the result."""

    device: str | None = None
    """PyTorch's name for it. By default a GPU where there is one."""
    workers: int | None = None
    """Processes that load images. By default none on a CPU, and up to 12 for each GPU."""
    mixed_precision: bool | None = None
    """By default on a GPU only, in float16. A CPU uses bfloat16, which pays if it has AVX-512
    BF16 or AMX."""
    save_every_s: float = 60
    """Seconds between the checkpoints that a killed run resumes from."""
    show: bool = True
    """Whether to show progress."""

    def __post_init__(self) -> None:
        if (self.workers or 0) < 0:
            raise Blur3dError(f"the number of workers is 0 or more, not {self.workers}")


DEFAULT_BLUR, DEFAULT_MACHINE = Blur(), Machine()
