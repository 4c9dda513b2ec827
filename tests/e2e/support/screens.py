"""Running fiberprof in a tmux server of its own, pressing keys and reading the screen."""

import os
import re
import shlex
import shutil
import tempfile
import time
from pathlib import Path

from c_targets import output_of
from harness import FIBERPROF, TIMEOUT_S

# The shell outlives Ctrl-C, and keeps the pane open without touching its modes.
SCRIPT = """
trap : INT QUIT
ulimit -c 0
stty -g >modes
sh -c 'echo $$ >pid; exec "$@"' sh "$@"
echo "exit code $?"
exec cat
"""


class Screen:
    def __init__(self, *args, size=(110, 30), **variables):
        # Not the test's own folder, whose path may be too long for a socket.
        self.folder = Path(tempfile.mkdtemp(prefix="fiberprof-"))
        settings = [f"{name}={value}" for name, value in {"LC_ALL": "C.UTF-8", **variables}.items()]
        command = shlex.join(
            map(str, ["sh", "-c", SCRIPT, "sh", "env", *settings, FIBERPROF, *args])
        )
        (self.folder / "conf").write_text("set -g status off\nset -g default-terminal screen\n")
        place = ("-c", self.folder, "-x", size[0], "-y", size[1])
        self.tmux("-f", self.folder / "conf", "new-session", "-d", *place, f"exec {command}")

    def tmux(self, *args):
        environment = {**os.environ, "LC_ALL": "C.UTF-8", "SHELL": "/bin/sh", "NO_COLOR": ""}
        return output_of("tmux", "-u", "-S", self.folder / "socket", *args, env=environment)

    @property
    def pid(self):
        return int((self.folder / "pid").read_text())

    def text(self, *options):
        return self.tmux("capture-pane", "-p", *options)

    def until(self, condition):
        """The screen, once it matches a pattern or a function of its text is true."""
        check = condition if callable(condition) else re.compile(condition, re.MULTILINE).search
        deadline = time.monotonic() + TIMEOUT_S
        # Two like readings, so that it is not half drawn.
        while not (check(text := self.text()) and text == self.text()):
            assert time.monotonic() < deadline, f"{condition} never held of:\n{text}"
            time.sleep(0.02)
        return text

    def press(self, *keys):
        for key in keys:
            self.tmux("send-keys", key)

    def resize(self, columns, lines):
        self.tmux("resize-window", "-x", columns, "-y", lines)

    def is_restored(self):
        """Whether tmux and the kernel have the terminal as it was at the start."""
        flags = "#{alternate_on}#{cursor_flag}#{keypad_cursor_flag} #{pane_tty}"
        state, device = self.tmux("display", "-p", flags).split()
        modes = output_of("stty", "-g", "-F", device)
        return state == "010" and modes == (self.folder / "modes").read_text()

    def end(self):
        self.tmux("kill-server")
        shutil.rmtree(self.folder)
