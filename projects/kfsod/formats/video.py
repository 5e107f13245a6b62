"""Reading videos frame by frame, and writing one that a browser plays, both through PyAV."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from kfsod.core.images import DRAWN_MARK, check_size
from kfsod.errors import InputError

SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".m2ts", ".ts"}
    | {".wmv", ".flv", ".3gp", ".ogv", ".mxf", ".h264", ".h265"}
)

# For streams that state neither times nor a rate.
_USUAL_RATE = 25
# A video whose data ends so many seconds, and frames, before its stated end was cut short.
_MISSING_SECONDS, _MISSING_FRAMES = 0.25, 3
# Times are given to this many decimals.
_TIME_DECIMALS = 4
_CLOCK = Fraction(1, 90_000)
# How H.264 numbers the colours of ITU-R BT.709, which browsers expect.
_BT709 = 1
# These files are of no use without their index, which is usually written last.
_INDEXED_SUFFIXES = (".mp4", ".m4v", ".mov", ".3gp")


class Frame(NamedTuple):
    """A video's `number`-th frame, counted from 0, which shows `time` seconds after the first."""

    number: int
    time: float


def is_video(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def _pyav() -> ModuleType:
    try:
        import av
    except ModuleNotFoundError as error:
        raise InputError("videos need the package PyAV: pip install av") from error
    return av


class VideoReader:
    """An open video. Use it in a ``with`` block.

    Attributes:
        rate: Frames per second.
        length: About how many frames there are, or 0 if the file does not say.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._av = path, _pyav()
        problem = "not a readable video"
        if path.suffix.lower() in _INDEXED_SUFFIXES:
            problem += ", or a recording or copy that was not finished"
        with self._decoding(problem):
            # A playlist that poses as a video must not reach the network.
            self._file = self._av.open(f"file:{path}", options=dict(protocol_whitelist="file"))
        try:
            self._stream = self._checked_stream()
        except InputError:
            self._file.close()
            raise
        self.rate = Fraction(self._stream.average_rate or self._stream.guessed_rate or _USUAL_RATE)
        self._duration = (self._file.duration or 0) / self._av.time_base
        self.length = self._stream.frames or round(self._duration * self.rate)

    def __enter__(self) -> VideoReader:
        return self

    def __exit__(self, *error: object) -> None:
        self._file.close()

    def _checked_stream(self) -> Any:
        if self._file.metadata.get("comment") == DRAWN_MARK:
            raise InputError(f"{self._path}: has boxes drawn on it; give the video itself")
        stream = self._file.streams.best("video")
        if stream is None or stream.codec_context is None:
            raise InputError(f"{self._path}: holds no video that can be decoded")
        check_size((stream.codec_context.width, stream.codec_context.height), str(self._path))
        return stream

    def frames(self, every: int = 1) -> Iterator[tuple[Frame, Any]]:
        """Every `every`-th frame with its picture, which `to_pixels` converts.

        Raises:
            InputError: After the last good frame of a damaged video.
        """
        count, start, time = 0, None, 0.0
        try:
            for picture in self._pictures():
                stated = self._time_of(picture)
                start = stated if start is None else start
                has_time = stated is not None and start is not None
                time = stated - start if has_time else float(count / self.rate)
                if count % every == 0:
                    yield Frame(count, round(time, _TIME_DECIMALS)), picture
                count += 1
        except (self._av.FFmpegError, EOFError) as error:
            if count:
                raise InputError(
                    f"{self._path}: is damaged or cut short after frame {count - 1} "
                    f"({time:.2f} s); the frames up to there were read"
                ) from error
        if not count:
            raise InputError(f"{self._path}: holds no frame that can be decoded")

    def _time_of(self, picture: Any) -> Any:
        """In seconds, or None. AVI counts frames in the order of decoding, and not of showing."""
        if picture.pts is None or self._file.format.name == "avi":
            return None
        return float(picture.pts * self._stream.time_base)

    def _pictures(self) -> Iterator[Any]:
        """Raises `EOFError` where FFmpeg would pass over damage, or end early, in silence."""
        decoder, last = self._stream.codec_context, None
        try:
            for packet in self._packets():
                try:
                    pictures = decoder.decode(packet)
                except self._av.FFmpegError:
                    if last is None:  # A recording of a live stream starts between two key frames.
                        continue
                    raise
                for picture in pictures:
                    if picture.is_corrupt and last is not None:
                        raise EOFError
                    yield (last := picture)
        except self._av.FFmpegError, EOFError:
            for picture in decoder.decode(None):  # The good frames that it still holds.
                if picture.is_corrupt or not self._follows(picture, last):
                    break
                yield (last := picture)
            raise
        yield from decoder.decode(None)

    def _packets(self) -> Iterator[Any]:
        count, end = 0, 0.0
        for packet in self._file.demux():
            if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                end = max(end, float((stamp + (packet.duration or 0)) * packet.time_base))
            if packet.stream.index == self._stream.index and packet.size:
                if packet.is_corrupt:
                    raise EOFError
                count += 1
                yield packet
        has_all_frames = 0 < self._stream.frames <= count
        tolerance = max(_MISSING_SECONDS, _MISSING_FRAMES / self.rate)
        if not has_all_frames and self._duration - end > tolerance:
            raise EOFError

    def _follows(self, picture: Any, last: Any) -> bool:
        """Whether it is known that no frame is missing between two."""
        times = self._time_of(picture), last and self._time_of(last)
        return None not in times and round((times[0] - times[1]) * self.rate) <= 1

    def to_pixels(self, picture: Any) -> np.ndarray:
        """Upright BGR pixels. Phones store a video sideways, with the turn that shows it."""
        pixels = picture.to_ndarray(format="bgr24")
        return np.ascontiguousarray(np.rot90(pixels, round(picture.rotation / 90)))

    def pixels_at(self, time: float) -> np.ndarray:
        """The frame that `frames` gives for that time."""
        with self._decoding(f"its frame at {time} s cannot be decoded"):
            _, first = next(self.frames())
            if time == 0:
                return self.to_pixels(first)
            if (start := self._time_of(first)) is not None:
                wanted = start + time
                self._file.seek(int(wanted / self._stream.time_base), stream=self._stream)
                for picture in self._file.decode(self._stream):
                    shown = self._time_of(picture)
                    if shown is None or shown > wanted + 10**-_TIME_DECIMALS:
                        break
                    if shown > wanted - 10**-_TIME_DECIMALS:
                        return self.to_pixels(picture)
        # Some containers cannot be searched by time.
        with VideoReader(self._path) as again:
            for frame, picture in again.frames():
                if frame.time == time:
                    return self.to_pixels(picture)
        raise InputError(f"{self._path}: has no frame at {time} s")

    @contextmanager
    def _decoding(self, problem: str) -> Iterator[None]:
        try:
            yield
        except (self._av.FFmpegError, UnicodeError) as error:
            cause = getattr(error, "strerror", error)
            raise InputError(f"{self._path}: {problem} ({cause})") from error


def read_frame(path: Path, time: float) -> np.ndarray:
    with VideoReader(path) as video:
        return video.pixels_at(time)


class VideoWriter:
    """Writes RGB pictures as H.264 in MP4, each at its own time. The first sets the size."""

    def __init__(self, path: Path, rate: Fraction) -> None:
        self._av, self._rate, self._tick = _pyav(), rate.limit_denominator(1001), -1
        # With its index at the start, a browser can play the file while it loads.
        self._file = self._av.open(f"file:{path}", "w", "mp4", options=dict(movflags="faststart"))
        self._file.metadata["comment"] = DRAWN_MARK
        self._stream: Any = None

    def add(self, picture: np.ndarray, time: float) -> None:
        if self._stream is None:
            self._stream = self._start(*picture.shape[1::-1])
        encoder = self._stream.codec_context
        frame = self._av.VideoFrame.from_ndarray(picture, format="rgb24").reformat(
            encoder.width, encoder.height, "yuv420p", dst_colorspace="ITU709"
        )
        self._tick = max(self._tick + 1, round(time / _CLOCK))  # Times must rise.
        frame.pts, frame.time_base = self._tick, _CLOCK
        self._mux(frame)

    def close(self) -> bool:
        """Finish the file, and say whether it holds any picture."""
        if self._stream is not None:
            self._mux(None)
        self._file.close()
        return self._stream is not None

    def _start(self, width: int, height: int) -> Any:
        # Without B-frames, uneven times stay as they are.
        options = dict(preset="veryfast", crf="20", bf="0")
        stream = self._file.add_stream("libx264", self._rate, options=options)
        encoder = stream.codec_context
        encoder.width, encoder.height = width + width % 2, height + height % 2  # H.264 needs even.
        encoder.pix_fmt, encoder.colorspace = "yuv420p", _BT709
        encoder.time_base = stream.time_base = _CLOCK
        return stream

    def _mux(self, frame: Any) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = max(1, round(1 / self._rate / packet.time_base))
            self._file.mux(packet)
