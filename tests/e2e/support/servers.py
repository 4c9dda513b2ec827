"""Caddy and Prometheus, each on a free loopback port."""

import json
import os
import socket
import urllib.error
import urllib.parse
import urllib.request

from harness import Child, need


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return f"127.0.0.1:{free.getsockname()[1]}"


class Caddy(Child):
    """It answers every request with "hello"."""

    def __init__(self, folder):
        address = free_address()
        server = {
            "listen": [address],
            "automatic_https": {"disable": True},
            "routes": [{"handle": [{"handler": "static_response", "body": "hello"}]}],
        }
        config = {"admin": {"disabled": True}, "apps": {"http": {"servers": {"test": server}}}}
        (folder / "caddy.json").write_text(json.dumps(config))
        homes = dict.fromkeys(("HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"), str(folder))
        environment = {"PATH": os.environ["PATH"], "GOMAXPROCS": "4", **homes}
        super().__init__([need("caddy"), "run", "--config", folder / "caddy.json"], env=environment)
        self.url = f"http://{address}/"
        while "serving initial configuration" not in (line := self.line(self.process.stderr)):
            assert line, "caddy ended before it served"


class Prometheus(Child):
    """It scrapes one daemon."""

    def __init__(self, daemon, folder):
        job = {
            "job_name": "fiberprof",
            "static_configs": [{"targets": [f"127.0.0.1:{daemon.port}"]}],
        }
        config = {"global": {"scrape_interval": "250ms"}, "scrape_configs": [job]}
        (folder / "config.yml").write_text(json.dumps(config))
        self.address = free_address()
        flags = [f"--config.file={folder}/config.yml", f"--storage.tsdb.path={folder}/data"]
        super().__init__([need("prometheus"), *flags, f"--web.listen-address={self.address}"])
        while "Server is ready" not in (line := self.line(self.process.stderr)):
            assert line, "Prometheus ended"

    def series(self, query):
        """The labels and the value of each."""
        url = f"http://{self.address}/api/v1/query?{urllib.parse.urlencode({'query': query})}"
        try:
            with urllib.request.urlopen(url) as response:
                results = json.load(response)["data"]["result"]
        except urllib.error.HTTPError as error:
            raise AssertionError(f"{query}: {error.read().decode()}") from None
        return [(result["metric"], float(result["value"][1])) for result in results]

    def sum(self, query):
        return sum(value for _, value in self.series(query))
