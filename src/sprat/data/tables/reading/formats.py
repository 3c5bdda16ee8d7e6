"""Files that are no tables: other formats, which are named, and manuals."""

import re
from pathlib import Path

from sprat.data.tables.reading.first_rows import SEPARATORS
from sprat.data.tables.reading.options import ReadOptions

# A format's endings, the pattern of its first bytes, and what to do with it.
FORMATS = {
    "a MATLAB file": (".mat", rb"MATLAB \d", "Load it with scipy.io.loadmat, and save it as npz or CSV"),
    "an HDF5 file": (".h5 .hdf5 .hdf .he5", rb"\x89HDF", "Load it with h5py, and save it as npz or CSV"),
    "a NetCDF file": (".nc", rb"CDF[\x01\x02\x05]", None),
    "WAV sound": (".wav", rb"RIFF....WAVE", None),
    "compressed sound": (".flac .ogg .mp3 .m4a .opus", rb"fLaC|OggS|ID3[\x02-\x04]", None),
    "an EDF recording": (".edf .bdf", None, None),
    "a LabVIEW TDMS file": (".tdms", rb"TDSm", None),
    "an MDF measurement": (".mf4 .mdf", rb"MDF     ", None),
    "a ROS bag": (".bag .mcap", rb"#ROSBAG|\x89MCAP", None),
    "an SQLite database": (".sqlite .sqlite3 .db", rb"SQLite format 3", None),
    "an Arrow or Feather file": (".arrow .feather", rb"ARROW1", "Save it as Parquet"),
    "a Python pickle": (
        ".pkl .pickle .joblib",
        rb"\x80[\x02-\x05]",
        "Opening it could run code. Save its data as npz or CSV",
    ),
    "a PyTorch file": (".pt .pth", None, "Save its data as npz"),
    "a model": (".safetensors", None, "Give the data that it is for"),
    "a file of R, SPSS, SAS or Stata": (".rds .rda .rdata .sav .sas7bdat .xpt .dta", None, None),
    "a CBOR file": (".cbor", None, "Export it from Edge Impulse as JSON or CSV"),
    "a TFRecord file": (".tfrecord .tfrecords", None, None),
    "a document": (".pdf .doc .docx .rtf", rb"%PDF-", "Give the file that has the data"),
    "an archive": (".zip .tar .tgz .7z .rar", rb"7z\xbc\xaf|Rar!\x1a", "Unpack it and give the folder"),
    "a ZIP archive, as xlsx and npz files are": ("", rb"PK\x03\x04", "Give it its own ending"),
    "a Parquet file": ("", rb"PAR1\x15", "Give it the ending .parquet"),
    "a NumPy array": ("", rb"\x93NUMPY", "Give it the ending .npy"),
    "a gzip file": ("", rb"\x1f\x8b\x08", "Give it the ending .gz"),
}
_BESIDE = "a document", "an archive", "a Python pickle", "a PyTorch file", "a model", "an SQLite database"
ENDINGS = {ending: name for name, (endings, _, _) in FORMATS.items() for ending in endings.split()}
ASIDES = {ending for name in _BESIDE for ending in FORMATS[name][0].split()}
"""What may lie beside tables without being the data."""

_SIGNATURES = {name: re.compile(start, re.DOTALL) for name, (_, start, _) in FORMATS.items() if start}
_LABEL_TRACK = re.compile(r"(\d+\.\d{6})\t(\d+\.\d{6})\t[^\t\d-][^\t]*")
_SENTENCE = re.compile(r"[^\W\d]+(?:[,.:;]? [^\W\d]+){3}")
_SAMPLE = 1 << 14


def refusal(path: Path, name: str) -> ValueError:
    return ValueError(f"{path} is {name}, not a table. {FORMATS[name][2] or 'Save its data as CSV or npz'}.")


def check_text(text: str, where: str, options: ReadOptions) -> None:
    """Refuses a file that starts with this text, if it is of another format."""
    start = text[:64].encode(errors="surrogateescape")
    for name, signature in _SIGNATURES.items():
        if signature.match(start):
            raise refusal(Path(where), name)
    if start.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise ValueError(f"{where} is not {options.encoding or 'UTF-8'} text. Give encoding='utf-16'.")
    if len(start) > 3 and any(start[::2]) != any(start[1::2]):  # every other byte is 0
        order = "le" if any(start[::2]) else "be"
        raise ValueError(f"{where} is not UTF-8 text. Give encoding='utf-16-{order}'.")
    sample = text[:_SAMPLE].strip("\0")
    if 16 * len(re.findall(r"[\x01-\x08\x0e-\x1a]|\0+", sample)) > len(sample):
        raise ValueError(f"{where} is a binary file, not a table. Save its data as CSV or npz.")
    spans = [_LABEL_TRACK.fullmatch(line) for line in sample.split("\n", 20)[:-1]]
    if spans and options.header is None and all(span and float(span[1]) <= float(span[2]) for span in spans):
        raise ValueError(
            f"{where} is a label track, with a start, an end and a name on each line. Put the names in a "
            "column of the log, or cut that into one file a label. If it is a table, give header=False."
        )


def is_manual(start: bytes) -> bool:
    """Whether most of a file that starts so is sentences, in lines that no separator cuts evenly."""
    if 4 * len(start.translate(None, b"0123456789")) < 3 * len(start):
        return False
    lines = [line for line in start.decode(errors="replace").splitlines() if line.strip()]
    if len(lines) > 3:
        counts = [sorted(line.count(mark) for line in lines) for mark in SEPARATORS]
        widths = [len(line.split()) for line in lines]
        if any(own[len(own) // 2] and _are_even(own) for own in counts) or _are_even(widths):
            return False
    in_sentences = sum(len(line) for line in lines if _SENTENCE.search(line))
    return 2 * in_sentences > sum(map(len, lines))


def _are_even(counts: list[int]) -> bool:
    """Whether most are the same as the middle one."""
    return counts.count(counts[len(counts) // 2]) > 0.8 * len(counts)
