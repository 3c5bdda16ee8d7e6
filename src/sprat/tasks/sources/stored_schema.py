"""Checking the description of data in a model file, which anyone may have edited."""

from typing import Any

import msgspec

from sprat.data.tables.meaning.schema import Schema, record_of


def checked_schema(schema: Any) -> Schema:
    try:
        record_of(schema)
    except msgspec.ValidationError as error:
        raise ValueError(
            f'The model\'s metadata["data"] is not a description of data by Sprat: {error!s:.300}. '
            "Train the model again, or pass an array to model.predict."
        ) from None
    return dict(schema)
