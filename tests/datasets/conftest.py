import pytest

from fastclf.datasets import _download


@pytest.fixture(autouse=True)
def _no_real_download(monkeypatch, tmp_path):
    """No test may reach the official server or the user's cache."""
    monkeypatch.setattr(_download, "URL", "unreachable://cifar-10-binary.tar.gz")
    monkeypatch.setenv("FASTCLF_CACHE_DIR", str(tmp_path / "cache"))
