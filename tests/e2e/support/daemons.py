"""Starting fiberprof serve on a free loopback port, and being its clients."""

import asyncio
import http.client
import json
import re
import signal
import socket
import time

import websockets
from harness import FIBERPROF, TIMEOUT_S, Child

UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "MDEyMzQ1Njc4OWFiY2RlZg==",
}
SAMPLE = re.compile(r"(\w+)(?:\{(.*)\})? (\S+)")
LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')


def unescape(value):
    return re.sub(r"\\(.)", lambda found: "\n" if found[1] == "n" else found[1], value)


class Scrape:
    """One answer of /metrics. Names go without "fiberprof_"."""

    def __init__(self, text):
        self.text, self.samples = text, []
        for line in text.split("\n")[:-1]:
            if not line.startswith("#"):
                name, labels, value = SAMPLE.fullmatch(line).groups("")
                labels = {key: unescape(value) for key, value in LABEL.findall(labels)}
                self.samples.append((name.removeprefix("fiberprof_"), labels, float(value)))

    def select(self, name, **wanted):
        wanted = {key: str(value) for key, value in wanted.items()}.items()
        return [
            (labels, value)
            for found, labels, value in self.samples
            if found == name and wanted <= labels.items()
        ]

    def sum(self, name, **wanted):
        return sum(value for _, value in self.select(name, **wanted))

    def pids(self):
        return {int(labels["pid"]) for labels, _ in self.select("target_info")}


class Stream:
    """A WebSocket client, by the websockets package."""

    def __init__(self, url, **options):
        async def connect():
            return await websockets.connect(url, max_size=None, close_timeout=1, **options)

        self.loop = asyncio.new_event_loop()
        self.socket = self._run(connect())

    def _run(self, work):
        return self.loop.run_until_complete(asyncio.wait_for(work, TIMEOUT_S))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._run(self.socket.close())
        self.loop.close()

    def send(self, message):
        self._run(self.socket.send(json.dumps(message) if isinstance(message, dict) else message))

    def receive(self, **wanted):
        """The next message that has those members."""
        deadline = time.monotonic() + TIMEOUT_S
        while not wanted.items() <= (message := json.loads(self._run(self.socket.recv()))).items():
            assert time.monotonic() < deadline, f"no message with {wanted} came"
        return message


class Daemon(Child):
    """Once it listens, and has attached to each of `pids`."""

    def __init__(self, pids, *args, interval="100ms", program=(FIBERPROF,), **options):
        selection = [word for pid in pids for word in ("-p", pid)]
        command = [*program, "serve", *selection, "--listen", "127.0.0.1:0", "-i", interval, *args]
        super().__init__(command, **options)
        self.said = []
        try:
            self.port = int(self.wait_for(r"listening on http://127.0.0.1:(\d+)")[1])
            for pid in pids:
                self.wait_for(rf"attached to .* \(pid {pid}\)")
        except BaseException:
            self.end()
            raise
        self.url = f"http://127.0.0.1:{self.port}"

    def wait_for(self, pattern):
        """A line of standard error, whether it has been printed already or not."""
        while not (found := re.search(f"^fiberprof: {pattern}", "".join(self.said), re.MULTILINE)):
            self.said.append(self.line(self.process.stderr))
            assert self.said[-1], f"it ended without saying {pattern}: {self.said}"
        return found

    def ask(self, path, headers=None, method="GET"):
        """Sends a request, and returns the connection that the answer will come on."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT_S)
        connection.request(method, path, headers=headers or {})
        return connection

    def get(self, *args, **options):
        """The status and the body."""
        connection = self.ask(*args, **options)
        with connection.getresponse() as response:
            answer = response.status, response.read()
        connection.close()
        return answer

    def scrape(self):
        status, body = self.get("/metrics")
        assert status == 200, body
        return Scrape(body.decode())

    def scrape_until(self, condition):
        deadline = time.monotonic() + TIMEOUT_S
        while not condition(scrape := self.scrape()):
            assert time.monotonic() < deadline, scrape.text
            time.sleep(0.03)
        return scrape

    def stream(self, query="", **options):
        return Stream(f"ws://127.0.0.1:{self.port}/ws{query}", **options)

    def connect(self):
        """A bare socket, with little room for what it does not read."""
        bare = socket.socket()
        bare.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2048)
        bare.settimeout(TIMEOUT_S)
        bare.connect(("127.0.0.1", self.port))
        return bare

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        _, stderr = self.finish()
        assert self.process.returncode == 0, stderr
