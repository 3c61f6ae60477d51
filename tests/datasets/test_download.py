import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from dataset_files import cifar_files, random_images, tar_bytes
from numpy.testing import assert_array_equal

from fastclf.datasets import _download, load_cifar10

IMAGES, LABELS = random_images(12)
ARCHIVE = tar_bytes(cifar_files(IMAGES, LABELS, binary=True))
NAME = "cifar-10-binary.tar.gz"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(len(ARCHIVE)))
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.status, server.body = 0, 200, ARCHIVE
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(_download, "URL", f"http://127.0.0.1:{server.server_port}/{NAME}")
        monkeypatch.setattr(_download, "SHA256", hashlib.sha256(ARCHIVE).hexdigest())
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_downloads_once(server, tmp_path):
    for _ in range(2):
        assert_array_equal(load_cifar10(flatten=False).X_train, IMAGES[:10])
    assert server.requests == 1
    assert [path.name for path in (tmp_path / "cache").iterdir()] == [NAME]


def test_argument_comes_before_the_environment(server, tmp_path):
    load_cifar10(cache_dir=tmp_path / "a/b")
    assert (tmp_path / "a/b" / NAME).read_bytes() == ARCHIVE
    assert not (tmp_path / "cache").exists()


def test_default_is_the_users_cache_folder(server, tmp_path, monkeypatch):
    monkeypatch.delenv("FASTCLF_CACHE_DIR")
    monkeypatch.setattr("pooch.os_cache", lambda project: tmp_path / project)
    load_cifar10()
    assert (tmp_path / "fastclf" / NAME).exists()


@pytest.mark.parametrize(
    ("status", "body", "message"),
    [(200, ARCHIVE[::-1], "SHA256"), (200, ARCHIVE[:999], "Incomplete|SHA256"), (404, b"", "404")],
    ids=["corrupt", "partial", "missing"],
)
def test_failed_download_leaves_nothing(server, tmp_path, status, body, message):
    server.status, server.body = status, body
    with pytest.raises(OSError, match=f"Could not download .*({message})"):
        load_cifar10()
    assert not list((tmp_path / "cache").iterdir())
    server.status, server.body = 200, ARCHIVE
    assert_array_equal(load_cifar10().y_test, LABELS[10:])


def test_damaged_cache_is_replaced(server, tmp_path):
    (tmp_path / NAME).write_bytes(ARCHIVE[:-1])
    load_cifar10(cache_dir=tmp_path)
    assert (tmp_path / NAME).read_bytes() == ARCHIVE


@pytest.mark.parametrize("verbose", [False, True])
def test_progress(server, capsys, verbose):
    load_cifar10(verbose=verbose)
    assert ("B/s" in capsys.readouterr().err) == verbose
