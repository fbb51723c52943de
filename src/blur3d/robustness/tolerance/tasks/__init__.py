"""Detection, classification, segmentation and depth."""

from blur3d.robustness.tolerance.settings import TaskName
from blur3d.robustness.tolerance.tasks.base import VisionTask
from blur3d.robustness.tolerance.tasks.classification import Classification
from blur3d.robustness.tolerance.tasks.depth import DepthEstimation
from blur3d.robustness.tolerance.tasks.detection import Detection
from blur3d.robustness.tolerance.tasks.segmentation import Segmentation

TASKS: dict[TaskName, type[VisionTask]] = {
    "detection": Detection,
    "classification": Classification,
    "segmentation": Segmentation,
    "depth": DepthEstimation,
}
