import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import serin
from support import MODELS


class Files(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append(self.headers["Authorization"])
        _, kind, name = self.path.split("/")
        data = (MODELS / name).read_bytes()
        self.send_response({"moved": 302, "gone": 404}.get(kind, 200))
        self.send_header("Location", f"{self.server.elsewhere}/files/{name}")
        self.send_header("Content-Length", len(data))
        self.end_headers()
        self.wfile.write(data[:10] if kind == "cut" else data)

    def log_message(self, *_):
        pass


@pytest.fixture
def serve(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    servers = []

    def start(elsewhere=""):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Files)
        server.seen = []
        server.elsewhere = elsewhere
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def assert_is_the_sharded_model(model):
    assert model.version == "175.12"
    assert serin.Interpreter(model).predict([[1, 1]])[0].tolist() == [[4, 2]]


def test_shards_come_with_the_headers_and_report_progress(serve):
    server = serve()
    fractions = []
    url = f"{server.url}/files/model.json"
    assert_is_the_sharded_model(
        serin.Model.from_url(url, credentials=("a", "b"), progress=lambda f, _: fractions.append(f))
    )
    assert server.seen == ["Basic YTpi"] * 3
    assert fractions[-1] == 1


def test_an_onnx_model_brings_its_external_data(serve):
    for model in serin.Model.from_file(MODELS / "model.onnx"), serin.Model.from_url(f"{serve().url}/files/model.onnx"):
        assert serin.Interpreter(model).predict([[1, 1], [1, 2]])[0].tolist() == [[4, 2], [7, 6]]


def test_headers_do_not_follow_a_redirect_to_another_origin(serve):
    other = serve()
    server = serve(other.url)
    serin.Model.from_url(f"{server.url}/moved/fixed.tflite", headers={"Authorization": "secret"})
    assert (server.seen, other.seen) == (["secret"], [None])


@pytest.mark.parametrize(("kind", "message"), [("gone", "HTTP 404"), ("cut", "after 10 of"), ("a b", "forbids")])
def test_a_failed_transfer_is_named_without_the_query(serve, kind, message):
    url = f"{serve().url}/{kind}/fixed.tflite" + ("?secret" if kind == "a b" else "")
    with pytest.raises(serin.IoError, match=message) as failure:
        serin.Model.from_url(url)
    assert "secret" not in str(failure.value)


class Handler:
    def __init__(self, fetch):
        self.fetch = fetch

    def matches(self, url):
        return url.startswith("own://")


def test_a_handler_fetches_and_its_request_ends_with_the_call():
    requests = []

    def fetch(request):
        requests.append(request)
        request.write((MODELS / request.url.rsplit("/", 1)[1]).read_bytes())

    assert_is_the_sharded_model(serin.Model.from_url("own://here/model.json", handlers={"own": Handler(fetch)}))
    with pytest.raises(serin.NotReadyError):
        requests[0].write(b"late")
    with pytest.raises(serin.CallbackError, match="KeyError: 'nothing'"):
        serin.Model.from_url("own://here/model.json", handlers={"own": Handler(lambda _: {}["nothing"])})


def test_a_blocked_load_is_cancelled_or_times_out():
    token = serin.CancelToken()
    released = threading.Event()
    handlers = {"own": Handler(lambda _: (token.cancel(), released.wait()))}
    with pytest.raises(serin.CancelledError):
        serin.Model.from_url("own://a", handlers=handlers, cancel=token)
    with pytest.raises(serin.IoError, match="timed out"):
        serin.Model.from_url("own://a", handlers=handlers, timeout=0.01)
    released.set()
