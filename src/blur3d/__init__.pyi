from .augment import DepthBlur as DepthBlur
from .errors import Blur3dError as Blur3dError
from .geometry.camera import Camera as Camera
from .geometry.trajectory import Trajectory as Trajectory
from .synth.apply import blur as blur
from .synth.noise import Noise as Noise
