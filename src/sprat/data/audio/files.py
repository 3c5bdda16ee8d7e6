"""Decoding one sound file, a block at a time."""

import mmap
import os
import re
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from sprat.arrays import Array
from sprat.data.walking import paths_under
from sprat.files import PathLike

# A recording in a format that cannot be decoded is still listed, so that it is reported and not lost.
_SUFFIXES = tuple(".wav .wave .flac .ogg .oga .opus .mp3 .aif .aiff .caf .w64 .m4a .aac .wma .amr".split())  # noqa: SIM905
_BLOCK_VALUES = 1 << 18
_MOST_UPSAMPLING = 100
_LARGEST = 2.0**32  # some programs write floats in the range of integers
_MISSING_BYTES = re.compile(r"^ *(?:data|SSND) : (\d+) \(should be (\d+)\)", re.M)
_MOST_CHUNKS = 16  # before the sound
_SLACK = 64  # bytes, by which recorders miscount their header
_TAG = re.compile(rb"ID3|TAG|APETAGEX|\0?(?:LIST|id3 |cue |smpl|JUNK|iXML|bext)")


class Header(NamedTuple):
    rate: int
    seconds: float
    is_cut_off: bool
    """Whether the file ends before its header says."""


def audio_paths(path: Path) -> Iterator[str]:
    """The sound files anywhere in a folder, in order, or the one that the path names."""
    return paths_under(path, _SUFFIXES)


def _mended(file: BinaryIO) -> mmap.mmap | None:
    """A WAV file with its length set in memory, if its recorder stopped before it wrote the true one."""
    start, place = file.read(12), 12
    if (start[:4], start[8:]) != (b"RIFF", b"WAVE"):
        return None
    for _ in range(_MOST_CHUNKS):
        chunk = file.read(8)
        size = int.from_bytes(chunk[4:], "little")
        end = file.seek(place + 8 + size + size % 2)
        if chunk[:4] == b"data":
            # Tags may follow the sound, inside the length of the whole file or after it.
            is_last = int.from_bytes(start[4:8], "little") + 8 <= end + _SLACK or not size
            if not is_last or len(rest := file.read(_SLACK)) < _SLACK or _TAG.match(rest):
                return None
            content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
            for field in 4, place + 4:  # each has the length of all that follows it
                struct.pack_into("<I", content, field, (min(len(content), 2**32) - field - 4) & ~1)
            return content
        place = end
    return None


@contextmanager
def _opened(path: PathLike) -> Iterator[Any]:
    import soundfile

    with Path(path).open("rb", 0) as file, ExitStack() as stack:
        if not os.fstat(file.fileno()).st_size:
            raise ValueError(f"{path} is empty. Record it again, or move it away.")
        mended = _mended(file)
        file.seek(0)
        try:
            # The library closes a descriptor that it cannot read, so it gets one of its own.
            source = stack.enter_context(mended) if mended else os.dup(file.fileno())
            with soundfile.SoundFile(source) as sound:
                yield sound
        except soundfile.LibsndfileError as error:
            raise ValueError(
                f"{path} is damaged, cut off or in a format that Sprat does not read "
                f"({error.error_string.strip(' .')}). Save it as WAV, FLAC, Ogg or MP3, or move it away."
            ) from None


def header(path: PathLike) -> Header:
    with _opened(path) as sound:
        sizes = _MISSING_BYTES.search(sound.extra_info)
        # A recorder that writes to a pipe puts the greatest size in the header.
        is_cut_off = bool(sizes and int(sizes[2]) < int(sizes[1]) < 0x7FFF0000)
        return Header(sound.samplerate, sound.frames / sound.samplerate, is_cut_off)


def blocks(path: PathLike, rate: float) -> Iterator[Array]:
    """The mean of the channels at `rate`, as float32 on one axis, with full scale at 1."""
    import soxr

    with _opened(path) as sound:
        if rate > _MOST_UPSAMPLING * sound.samplerate:
            raise ValueError(f"{path} has {sound.samplerate} readings a second, too few to give {rate:g} Hz.")
        if sound.format == "MP3":  # soundfile would seek after each read, which garbles the next frames
            sound.seekable = lambda: False
        resampler = None if sound.samplerate == rate else soxr.ResampleStream(sound.samplerate, rate, 1)
        size, is_last, count = max(_BLOCK_VALUES // sound.channels, 1), False, 0
        while not is_last:
            block = sound.read(size, "float32", always_2d=True)
            if not np.abs(block).max(initial=0) <= _LARGEST:
                raise ValueError(f"{path} holds NaN or huge values. Save it again, or move it away.")
            mono, is_last = sum(block.T[1:], block[:, 0]) / sound.channels, len(block) < size
            mono = resampler.resample_chunk(mono, is_last) if resampler else mono
            count += len(mono)
            yield mono
    if not count:
        raise ValueError(f"{path} holds no sound. Record it again, or move it away.")
