import warnings

import pytest


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    """Minari's root, away from the user's own."""
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "root"))
    warnings.filterwarnings("ignore", module="minari")  # It asks for an author, and much else.
    return tmp_path / "root"
