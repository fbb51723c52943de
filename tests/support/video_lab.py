"""Videos as other tools write them, made with PyAV alone."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from blur3d.io.video import copy_video, join_parts, read_stored, write_part

_MS = Fraction(1, 1000)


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

    def packed(self, name, source, *extras, first=(), edit=None, tags=None, chapters=(), **muxing):
        """A copy of a video among other streams, as `sound`, `subtitles` and the like make them.

        `edit` changes each packet's bytes. `chapters` are (start, end, title) in milliseconds.
        """
        with (
            av.open(str(source)) as given,
            av.open(str(self.root / name), "w", container_options=muxing) as container,
        ):
            container.metadata.update(tags or {})
            container.set_chapters(
                [
                    {"id": n, "start": a, "end": b, "time_base": _MS, "metadata": {"title": title}}
                    for n, (a, b, title) in enumerate(chapters, 1)
                ]
            )
            others = [extra(container) for extra in first]
            stream = container.add_stream_from_template(given.streams.video[0], opaque=True)
            others += [extra(container) for extra in extras]
            packets = [packet for other in others for packet in other()]
            for packet in (packet for packet in given.demux(video=0) if packet.size):
                packets.append(_packet(stream, (edit or bytes)(bytes(packet)), packet.time_base))
                for field in ("pts", "dts", "duration", "is_keyframe"):
                    setattr(packets[-1], field, getattr(packet, field))
            container.mux(sorted(packets, key=lambda p: (p.dts or 0) * p.time_base))
        return self.root / name

    def sound(self, codec="aac", seconds=1, beep_s=0.2, role=0, **tags):
        def add(container):
            stream = container.add_stream(codec, 48000, layout="stereo")
            stream.metadata.update(tags)
            stream.disposition = role
            return lambda: stream.encode(_beep(seconds, beep_s)) + stream.encode()

        return add

    def subtitles(self, cues, codec="subrip", role=0, **tags):
        """`cues` are (start, end, text) in milliseconds."""

        def add(container):
            stream = container.add_stream(codec)
            stream.codec_context.subtitle_header = b"[Script Info]\nScriptType: v4.00+\n"
            stream.time_base = stream.codec_context.time_base = _MS
            stream.metadata.update(tags)
            stream.disposition, packets = role, []
            for start, end, text in cues:
                data = text.encode()
                head = {"mov_text": len(data).to_bytes(2), "ass": b"0,0,Default,,0,0,0,,"}
                packets.append(_packet(stream, head.get(codec, b"") + data, _MS, start, end))
            return lambda: packets

        return add

    def records(self, data, codec="bin_data"):
        """A data track."""

        def add(container):
            stream = container.add_data_stream(codec)
            stream.time_base = _MS
            return lambda: [_packet(stream, data, _MS, 0, 100)]

        return add

    def picture(self, jpeg, size, role=0):
        """A cover or a thumbnail."""

        def add(container):
            stream = container.add_mux_stream("mjpeg", width=size[0], height=size[1])
            stream.disposition, stream.time_base = role, _MS
            return lambda: [_packet(stream, jpeg, _MS, 0, 40)]

        return add

    def attachment(self, name, kind, data):
        def add(container):
            container.add_attachment(name, kind, data)
            return list

        return add

    def other_video(self, frames):
        def add(container):
            stream = container.add_stream("libx264", 30)
            stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
            pictures = [av.VideoFrame.from_ndarray(frame, "rgb24") for frame in frames]
            return lambda: [p for frame in [*pictures, None] for p in stream.encode(frame)]

        return add

    def cues(self, path):
        """The first subtitles, as (start, end, text) in milliseconds."""
        with av.open(str(path)) as container:
            return [
                (
                    round(p.pts * p.time_base / _MS),
                    round((p.pts + p.duration) * p.time_base / _MS),
                    text,
                )
                for p in container.demux(subtitles=0)
                if p.size and (text := b"".join(line.dialogue for line in p.decode()).decode())
            ]

    def chapters(self, path):
        with av.open(str(path)) as container:
            return [
                (
                    *(round(c[end] * c["time_base"] / _MS) for end in ("start", "end")),
                    c["metadata"].get("title"),
                )
                for c in container.chapters()
            ]

    def rewritten(self, info, name, frames=None, slow=1):
        """The frames of a video, encoded again in two parts."""
        output, numbers = self.root / name, frames or range(info.frame_count)
        parts = {self.root / "0.part": numbers[:2], self.root / "1.part": numbers[2:]}
        for part, own in parts.items():
            instants = [
                (f, k / slow / info.fps) for f in read_stored(info, own) for k in range(slow)
            ]
            write_part(part, info, [(f, None, f.time + t) for f, t in instants], output, slow=slow)
        join_parts(output, info, list(parts), slow=slow, frames=frames)
        return output

    def copied(self, info, name, frames=None):
        copy_video(self.root / name, info, frames=frames)
        return self.root / name

    def decode(self, path):
        with av.open(str(path)) as container:
            return list(container.decode(video=0))

    def beep_s(self, path, track=0):
        """How long after the first picture the sound sets in."""
        with av.open(str(path)) as container:
            for frame in container.decode(audio=track):
                (floats,) = av.AudioResampler("fltp", "mono").resample(frame)
                if len(loud := np.flatnonzero(np.abs(floats.to_ndarray()[0]) > 0.2)):
                    return frame.time + loud[0] / frame.rate - self.decode(path)[0].time
        return None


def _packet(stream, data, tick, start=0, end=0):
    packet = av.Packet(data)
    packet.stream, packet.time_base, packet.is_keyframe = stream, tick, True
    packet.pts, packet.dts, packet.duration = start, start, end - start
    return packet


def _beep(seconds, start_s=0.2):
    """Silence, then a tone."""
    times = np.arange(round(48000 * seconds)) / 48000
    tone = 0.5 * np.sin(6000 * times) * (times >= start_s)
    frame = av.AudioFrame.from_ndarray(np.float32([tone, tone]), "fltp", "stereo")
    frame.rate, frame.pts, frame.time_base = 48000, 0, Fraction(1, 48000)
    return frame
