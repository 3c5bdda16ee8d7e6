"""The job behind `sprat pack`."""

from pathlib import Path

from sprat import data


def pack_images(folder: Path, size: int, patch: int, out: Path) -> data.PatchRecords:
    """JPEGs are decoded in full, so that the records equal those of the format's first writer."""
    return data.write_patch_records(
        data.ImageFolder(folder, size, cache=False, scaled_decode=False), out, patch
    )
