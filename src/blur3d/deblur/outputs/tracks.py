"""A scene's markers as tracks, which is how `blur3d.measure` reports motion."""

import numpy as np

from blur3d.deblur.markers import Marker
from blur3d.deblur.scene.scene import Scene
from blur3d.measure.track import Track, Units


def units_of(scene: Scene) -> Units:
    return Units(scene.length_unit, scene.clock.unit)


def track_of(marker: Marker, rows_a_frame: int = 1) -> Track:
    moving, read = marker.moving, marker.readings
    frames, times, bouncing = np.array(moving.frames), moving.times, marker.bouncing
    if rows_a_frame > 1:
        frames, bouncing = (np.repeat(each, rows_a_frame) for each in (frames, bouncing))
        read = marker.at(times := np.linspace(*moving.span, len(frames)))
    motion = read.positions, read.velocities, read.speed_errors, read.trusted
    name = marker.name or f"Object {marker.number}"
    return Track(name, frames, times, *motion, bouncing, marker.flight)
