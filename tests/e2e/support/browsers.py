"""Headless Chromium, through ChromeDriver."""

import os
import time

from harness import TIMEOUT_S, missing, need

FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --disable-dev-shm-usage --no-proxy-server
    --window-size=1280,1000"""


class Browser:
    def __init__(self, profile):
        try:
            from selenium import webdriver
            from selenium.webdriver.chrome.service import Service
        except ImportError:
            missing("Selenium")
        options = webdriver.ChromeOptions()
        options.binary_location = need("chromium")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        # Chromium will not start as root with its sandbox.
        as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
        for flag in (*FLAGS.split(), *as_root, f"--user-data-dir={profile}"):
            options.add_argument(flag)
        self.driver = webdriver.Chrome(service=Service(need("chromedriver")), options=options)

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def texts(self, selector):
        """All at one moment, since a live page replaces its elements."""
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.innerText)"
        return self.driver.execute_script(script, selector)

    def until(self, selector, condition=bool):
        """The texts of the elements, once the condition holds of them."""
        deadline = time.monotonic() + TIMEOUT_S
        while not condition(texts := self.texts(selector)):
            assert time.monotonic() < deadline, f"{selector} is {texts}; {self.complaints()}"
            time.sleep(0.05)
        return texts

    def complaints(self):
        """Script errors, failed requests and breaches of the page's policy since the last call."""
        return [entry["message"] for entry in self.driver.get_log("browser")]

    def end(self):
        self.driver.quit()
