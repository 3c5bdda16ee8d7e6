import pytest


@pytest.fixture
def write(tmp_path):
    """Writes text exactly as given, and returns its path."""

    def write(text, name="data.csv", encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode(encoding))
        return path

    return write


@pytest.fixture
def small_pieces(monkeypatch):
    """Makes small files take the path of huge ones: many pieces, and arrays on disk."""
    from sprat.data.tables.reading import passages, spool

    monkeypatch.setattr(passages, "HEAD_CHARACTERS", 64)
    monkeypatch.setattr(passages, "PIECE_CHARACTERS", 2000)
    monkeypatch.setattr(spool, "MOST_IN_MEMORY", 256)
    monkeypatch.setattr(spool, "BLOCK_BYTES", 512)
