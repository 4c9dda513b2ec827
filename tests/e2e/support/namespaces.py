"""A PID namespace that has only a test's processes, so that patterns match no others."""

import shutil
import subprocess

from harness import DEMO, FIBERPROF, need
from inspection import only_child

# Obeys its input. `start CMD` leaves CMD running once it is ready, and prints its pid.
SHELL = """
mkfifo idle ready
exec 3<>idle 4<>ready
start() { "$@" <&3 >&4 & read -r _ <&4; echo $!; }
echo
while read -r line; do eval "$line"; done
"""


class Namespace:
    def __init__(self, start, serve, folder):
        unshare = [need("unshare"), "--pid", "--fork", "--mount-proc", "--kill-child"]
        self.shell = start(*unshare, "sh", "-c", SHELL, cwd=folder, stderr=subprocess.DEVNULL)
        self.shell.line()
        self.init = only_child(self.shell.pid)
        self.serve_with, self.folder = serve, folder

    def do(self, line):
        self.shell.tell(f"{line}; echo done")
        assert self.shell.line() == "done\n"

    def start(self, name, *args):
        if not (self.folder / name).exists():
            shutil.copy(DEMO, self.folder / name)
        self.shell.tell(f"start ./{name} --wait {' '.join(args)}")
        return int(self.shell.line())

    def serve(self, *args):
        program = [need("nsenter"), "--target", self.init, "--pid", "--mount", FIBERPROF]
        return self.serve_with([], "--runtime", "usdt", *args, program=program)
