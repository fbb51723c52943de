"""What training lowers: the picture's error in decibels, plus the flow's error at every level."""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional

from blur3d.restore.network.definition import DeblurNet, Flow, Frames
from blur3d.restore.network.training.scenes import Clips
from blur3d.restore.network.training.scenes.compositor import FLOW_STRIDE
from blur3d.restore.network.training.settings import StepSchedule

_FLOOR, _PEAK_FLOOR = 6e-5, 3e-4
"""Mean squared errors under which a clip stops counting: 42 dB at the end, and 35 at the peak rate.
A floor that is lower than the steps' own jitter lets the easiest clips steer."""
_FLOW_FLOOR, _FLOW_POWER = 0.05, 0.35
"""On the squared error in pixels. With a low power, moves that cannot be seen count little."""


def loss_of(network: DeblurNet, clips: Clips, schedule: StepSchedule) -> Tensor:
    """The network runs in bfloat16 on a GPU, and in float32 on a CPU."""
    frames, device = (clips.before, clips.now, clips.after), clips.now.device
    with torch.autocast("cuda", torch.bfloat16, enabled=device.type == "cuda"):
        if not schedule.restoring:
            flows, _ = network.motion(*map(network.encoder, frames))
            return flow_loss(flows, clips.flow)
        places = torch.arange(len(clips.now), device=device).view(-1, 1, 1, 1)
        sharp, flows = network(*frames, clips.flow, places < round(schedule.taught * len(places)))
    floor = _FLOOR + (_PEAK_FLOOR - _FLOOR) * schedule.pace
    return error_db(sharp, clips.sharp, floor).mean() + flow_loss(flows, clips.flow)


def error_db(frames: Frames, sharp: Frames, floor: float) -> Float[Tensor, " batch"]:
    """Minus the PSNR. In decibels, a clip with little blur counts as much as one with much."""
    return 10 * torch.log10((frames - sharp).square().mean((1, 2, 3)) + floor)


def flow_loss(flows: Sequence[Flow], true: Flow) -> Tensor:
    errors = (squared_endpoint_errors(flow, true) for flow in flows)
    return torch.stack([((each + _FLOW_FLOOR) ** _FLOW_POWER).mean() for each in errors]).mean()


def squared_endpoint_errors(flow: Flow, true: Flow) -> Float[Tensor, "batch 4 rows columns"]:
    """By how much a flow of any level misses each of the four moves, in the frame's pixels."""
    coarser = true.shape[-1] // flow.shape[-1]
    misses = FLOW_STRIDE * (coarser * flow - functional.avg_pool2d(true, coarser))
    return misses.unflatten(1, (4, 2)).square().sum(2)
