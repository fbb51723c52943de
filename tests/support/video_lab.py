"""Videos as other tools write them, made with PyAV alone."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np


class Lab:
    def __init__(self, root: Path):
        self.root = root

    def greys(self, count, size=(32, 48)):
        """Flat frames whose level tells their number."""
        return [np.full((*size, 3), 20 + 5 * index, np.uint8) for index in range(count)]

    def numbers(self, frames):
        return [round((frame.mean() - 20) / 5) for frame in frames]

    def textured(self, count, size=(32, 48)):
        """Smooth colours that slide."""
        y, x = np.indices(size)[..., None]
        waves = (np.sin((x + n) / (5, 7, 9) + y / (8, 4, 6)) for n in range(count))
        return [np.rint(128 + 70 * wave).astype(np.uint8) for wave in waves]

    def flat(self, layout, codes, size=(32, 48)):
        """A frame whose planes hold exactly these codes."""
        frame = av.VideoFrame(*size[::-1], layout)
        dtype = np.uint16 if layout.endswith("le") else np.uint8
        for plane, code in zip(frame.planes, codes, strict=True):
            np.frombuffer(plane, dtype)[:] = code
        return frame

    def video(
        self,
        name,
        frames=12,
        *,
        stamps=None,
        tick=Fraction(1, 30),
        rate=30,
        codec="libx264",
        layout="yuv420p",
        options=None,
        muxer=None,
        muxing=None,
        tags=None,
        turn=None,
        sound=None,
        **context,
    ):
        """`context` sets the encoder's fields. `turn` is degrees anticlockwise and two flips."""
        if isinstance(frames, int):
            frames = self.greys(frames, (64, 64) if codec == "libx265" else (32, 48))
        frames = [
            av.VideoFrame.from_ndarray(f, "rgb24") if isinstance(f, np.ndarray) else f
            for f in frames
        ]
        stamps = range(len(frames)) if stamps is None else stamps
        options = {"g": "6", **(options or {})}
        if codec == "libx265":
            options["x265-params"] = "log-level=none:" + options.get("x265-params", "")
        path = self.root / name
        with av.open(str(path), "w", muxer, container_options=muxing) as container:
            container.metadata.update(tags or {})
            stream = container.add_stream(codec, rate, options)
            context |= {"width": frames[0].width, "height": frames[0].height, "pix_fmt": layout}
            context |= {"time_base": tick, "thread_count": 1}
            for field, value in context.items():
                setattr(stream.codec_context, field, value)
            if turn:
                stream.set_display_rotation(*turn)
            track = sound and container.add_stream(sound, 48000, layout="stereo")
            for stamp, frame in zip(stamps, frames, strict=True):
                frame.pts, frame.time_base = stamp, tick
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
            if track:
                container.mux(track.encode(_beep(float(stamps[-1] * tick))) + track.encode())
        return path

    def interlaced(self, woven, first):
        graph, frames = av.filter.Graph(), []
        source = graph.add_buffer(None, *woven[0].shape[1::-1], "rgb24", None, Fraction(1, 30))
        steps = graph.add("setfield", first), graph.add("format", "yuv422p")
        graph.link_nodes(source, *steps, graph.add("buffersink")).configure()
        for picture in woven:
            graph.push(av.VideoFrame.from_ndarray(picture, "rgb24"))
            frames.append(graph.pull())
        return self.video("a.mts", frames, layout="yuv422p", options={"flags": "+ildct", "qp": "4"})

    def cut(self, source, name, keys_skipped=1):
        """A stream copy that starts at a later key frame."""
        with av.open(str(source)) as given, av.open(str(self.root / name), "w") as container:
            stream = container.add_stream_from_template(given.streams.video[0])
            for packet in given.demux(video=0):
                keys_skipped -= packet.is_keyframe
                if packet.size and keys_skipped < 0:
                    packet.stream = stream
                    container.mux(packet)
        return self.root / name

    def decode(self, path):
        with av.open(str(path)) as container:
            return list(container.decode(video=0))

    def beep_s(self, path):
        """How long after the first picture the sound sets in."""
        with av.open(str(path)) as container:
            for frame in container.decode(audio=0):
                (floats,) = av.AudioResampler("fltp", "mono").resample(frame)
                if len(loud := np.flatnonzero(np.abs(floats.to_ndarray()[0]) > 0.2)):
                    return frame.time + loud[0] / frame.rate - self.decode(path)[0].time
        return None


def _beep(seconds):
    """Silence, then a tone from 0.2 s on."""
    times = np.arange(round(48000 * seconds)) / 48000
    tone = 0.5 * np.sin(6000 * times) * (times >= 0.2)
    frame = av.AudioFrame.from_ndarray(np.float32([tone, tone]), "fltp", "stereo")
    frame.rate, frame.pts, frame.time_base = 48000, 0, Fraction(1, 48000)
    return frame
