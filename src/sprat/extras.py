"""Importing the libraries that only some features need."""

import importlib
from typing import Any


def require(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f'This needs {error.name}. Run: pip install "sprat[{extra}]"',
            name=error.name,
        ) from None
