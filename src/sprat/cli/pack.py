"""`sprat pack`."""

from pathlib import Path
from typing import Annotated

from sprat.cli.signatures import Option
from sprat.tasks.packing import pack_images


def pack(
    folder: Annotated[Path, Option(help="Images, in one folder a class.")],
    *,
    size: Annotated[int, Option(help="The side that each image is stretched to.")],
    patch: Annotated[int, Option(help="The side of a patch.")],
    out: Annotated[Path, Option(help="The folder for images.bin, labels.bin and meta.json.")],
) -> None:
    """Write a folder of images as patch records."""
    records = pack_images(folder, size, patch, out)
    n_classes = records.meta["num_classes"]
    print(f"Wrote {len(records):,} records of shape {records.shape}, in {n_classes} classes, to {out}")
