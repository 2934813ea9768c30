"""examples/http_enrich.py, against a service on loopback that enforces its rate."""

import json
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import fanfold as ff
from tests.support import ROOT, python

RATE = 40


class Service(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Regions)
        self.lock, self.served, self.tries, self.refused = threading.Lock(), [], Counter(), 0

    def status(self, code):
        with self.lock:
            now = time.monotonic()
            # Room for the 20 calls in flight, which a busy machine may deliver together.
            if sum(now - then < 1 for then in self.served) >= RATE + 21:
                self.refused += 1
                return 429
            self.served.append(now)
            self.tries[code] += 1
            busy = code == "00005" and self.tries[code] == 1
            return 429 if busy else {"00007": 404, "00009": 500}.get(code, 200)


class Regions(BaseHTTPRequestHandler):
    def do_GET(self):
        code = self.path.removeprefix("/regions?zip=")
        body = json.dumps({"region": f"R{code}"}).encode()
        self.send_response(status := self.server.status(code))
        if status == 429:
            self.send_header("Retry-After", "1")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


def test_http_enrich(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    codes = [f"{number:05}" for number in range(90)]
    Path("orders.csv").write_text("\n".join(["zip", *codes, ""]))
    with Service() as service:
        threading.Thread(target=service.serve_forever, args=(0.05,), daemon=True).start()
        url = f"http://127.0.0.1:{service.server_port}"
        try:
            result = python(ROOT / "examples/http_enrich.py", "orders.csv", "out", url, str(RATE))
        finally:
            service.shutdown()
    assert result.returncode == 0, result.stderr

    good = [code for code in codes if code not in ("00007", "00009")]
    assert ff.csv("out/enriched.csv").to_list() == [{"zip": c, "region": f"R{c}"} for c in good]
    rejected = [(row["zip"], row["rejection_category"]) for row in ff.csv("out/rejected.csv")]
    assert rejected == [("00007", "MISSING_DATA"), ("00009", "SCRIPT_ERROR")]
    assert [service.tries[code] for code in ("00005", "00007", "00009")] == [2, 1, 3]
    assert service.refused == 0
