"""Decoding one sound file, a block at a time."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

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


class Header(NamedTuple):
    rate: int
    seconds: float
    is_cut_off: bool
    """Whether the file ends before its header says."""


def audio_paths(path: Path) -> Iterator[str]:
    """The sound files anywhere in a folder, in order, or the one that the path names."""
    return paths_under(path, _SUFFIXES)


@contextmanager
def _opened(path: PathLike) -> Iterator[Any]:
    import soundfile

    with Path(path).open("rb") as file:
        if not os.fstat(file.fileno()).st_size:
            raise ValueError(f"{path} is empty. Record it again, or move it away.")
        try:
            # The library closes a descriptor that it cannot read, so it gets one of its own.
            with soundfile.SoundFile(os.dup(file.fileno())) as sound:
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
        resampler = None if sound.samplerate == rate else soxr.ResampleStream(sound.samplerate, rate, 1)
        size, is_last, count = max(_BLOCK_VALUES // sound.channels, 1), False, 0
        while not is_last:
            block = sound.read(size, "float32", always_2d=True)
            if not np.abs(block).max(initial=0) <= _LARGEST:
                raise ValueError(f"{path} holds NaN or huge values. Save it again, or move it away.")
            mono, is_last = np.einsum("tc->t", block) / sound.channels, len(block) < size
            mono = resampler.resample_chunk(mono, is_last) if resampler else mono
            count += len(mono)
            yield mono
    if not count:
        raise ValueError(
            f"{path} holds no sound, or its recorder stopped before it wrote the length into the header. "
            "Move it away, or mend such a file with: sox --ignore-length IN.wav OUT.wav"
        )
