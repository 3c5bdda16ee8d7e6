"""The machine and the peers' versions: python -m benchmarks.machine"""

import platform
import re
from importlib.metadata import version
from pathlib import Path

from benchmarks.report import figure
from sprat.compiler.cpus import usable_cpus

PEERS = {"PyTorch": "torch", "JAX": "jax", "Keras": "keras", "ONNX Runtime": "onnxruntime"}
NAMED_AS_INSTALLED = "scikit-learn NumPy Polars pandas Grain mlx-data librosa aeon emlearn"

if __name__ == "__main__":
    cpu = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.*)|$", cpu)[1] or platform.machine()
    vectors = " with AVX-512" if "avx512f" in cpu else " with AVX2" if "avx2" in cpu else ""
    figure("machine", f"{usable_cpus()} cores of an {name}{vectors}")
    packages = PEERS | {name: name for name in NAMED_AS_INSTALLED.split()}
    found = (f"{title} {'.'.join(version(package).split('.')[:2])}" for title, package in packages.items())
    figure("versions", ", ".join([f"Python {platform.python_version()}", *found]))
