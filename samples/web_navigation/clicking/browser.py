"""One Chromium under Selenium: finding it, starting it, and leaving nothing of it behind."""

import base64
import contextlib
import io
import os
import re
import select
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ptan2.errors import InputError, WorkerError
from ptan2.run import import_extra

__all__ = ["Browser", "BrowserError", "Programs", "import_web"]

_FLAGS = (
    "--disable-gpu",
    "--no-first-run",
    # The pages are files, so the browser has no reason to reach any host.
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    # Chromium's own toolbars are web pages too, and a third of the cost of starting it.
    "--disable-features=InitialWebUI,WebUIOmniboxAimPopup,WebUIOmniboxPopup",
    # A container's shared memory is often too small.
    "--disable-dev-shm-usage",
    # The same page must give the same pixels, whatever was drawn before it.
    "--disable-partial-raster",
    "--force-color-profile=srgb",
    "--hide-scrollbars",
)
_PATIENCE_SECONDS = 60


class BrowserError(WorkerError):
    """The browser or its driver has crashed, hung, been closed, or failed to start."""


def import_web(module: str) -> Any:
    return import_extra(module, "Web navigation", "web")


@dataclass(frozen=True)
class Programs:
    chromium: str
    chromedriver: str

    @classmethod
    def find(cls) -> "Programs":
        """By the environment variables that MiniWoB itself reads, or else on PATH."""
        if os.name != "posix":
            raise InputError("Browsers are ended by process group, which Windows lacks. Use WSL.")
        return cls(
            _find("MINIWOB_CHROME_BINARY", "chromium", "chromium-browser", "google-chrome"),
            _find("MINIWOB_CHROMEDRIVER", "chromedriver"),
        )


def _find(variable: str, *names: str) -> str:
    given = os.environ.get(variable)
    for name in [given] if given else names:
        if path := shutil.which(name):
            return os.path.abspath(path)
    problem = f"{variable} is {given!r}, which is no program" if given else f"{names[0]} is missing"
    raise InputError(
        f"{problem}. On Debian: sudo apt-get install chromium chromium-driver. "
        f"If it is not on PATH, set {variable} to its path."
    )


class Browser:
    """Shows `url` at `size`, which is (width, height). Any failure is a `BrowserError`.

    The driver runs under `keeper.py`, in a session of its own. So Ctrl-C reaches only the script,
    which can finish its step and save, and the browser ends whenever the script does.

    Attributes:
        keeper: The process that the driver and the browser descend from.
    """

    _driver: Any = None

    def __init__(
        self, programs: Programs, url: str, size: tuple[int, int], window: bool = False
    ) -> None:
        self._failures = (
            import_web("selenium.common").WebDriverException,
            import_web("urllib3.exceptions").HTTPError,
            ConnectionError,
        )
        # Chromium makes a socket in there, whose whole path may have about 100 bytes.
        roomy = len(os.fsencode(tempfile.gettempdir())) < 35
        folder = tempfile.mkdtemp(prefix="ptan2-web-", dir=None if roomy else "/tmp")
        keeper = [sys.executable, "-I", str(Path(__file__).with_name("keeper.py")), folder]
        self.keeper = subprocess.Popen(
            [*keeper, programs.chromedriver, "--port=0"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"TMPDIR": folder, "XDG_CONFIG_HOME": folder},
            start_new_session=True,
        )
        try:
            flags = [*_FLAGS, f"--user-data-dir={folder}/profile"]
            flags += [f"--app={url}", f"--window-size={size[0]},{size[1]}"] if window else []
            self._connect(programs, flags if window else [*flags, "--headless"])
            if not window:
                screen = dict(width=size[0], height=size[1], deviceScaleFactor=1, mobile=False)
                self._devtools("Emulation.setDeviceMetricsOverride", **screen)
            with self._reporting():
                self._driver.get(url)
            # Or the page would gain the focus at its first click, and look different from then on.
            self._devtools("Emulation.setFocusEmulationEnabled", enabled=True)
        except BaseException:
            self.close()
            raise

    def run(self, script: str, *arguments: Any) -> Any:
        """What the body of a JavaScript function returns. A promise is waited for."""
        with self._reporting():
            return self._driver.execute_script(script, *arguments)

    def click(self, x: float, y: float) -> None:
        """As a mouse does. It then leaves the page, so that nothing is drawn as hovered over."""
        for kind in ("mousePressed", "mouseReleased"):
            self._devtools(
                "Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1
            )
        self._devtools("Input.dispatchMouseEvent", type="mouseMoved", x=-1, y=-1)

    def screenshot(self) -> np.ndarray:
        """[height, width, 3]."""
        png = self._devtools("Page.captureScreenshot", optimizeForSpeed=True)["data"]
        return np.array(Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB"))

    def close(self) -> None:
        """It asks nothing of the browser, which may be hung."""
        if self._driver is not None:
            self._driver.command_executor.close()
        with self.keeper:  # Leaving the block closes its input, and waits for it.
            pass

    def _connect(self, programs: Programs, flags: list[str]) -> None:
        # A remote session never starts Selenium Manager. These hold even if that should change.
        os.environ.update(SE_OFFLINE="true", SE_AVOID_STATS="true")
        webdriver = import_web("selenium.webdriver")
        options = webdriver.ChromeOptions()
        options.binary_location = programs.chromium
        # Chromium will not start as root with its sandbox on.
        for flag in flags + ["--no-sandbox"] * (os.geteuid() == 0):
            options.add_argument(flag)
        address = f"http://127.0.0.1:{self._port(programs)}"
        proxy = import_web("selenium.webdriver.common.proxy").Proxy({"proxyType": "direct"})
        settings = import_web("selenium.webdriver.remote.client_config").ClientConfig(
            address,
            proxy=proxy,
            timeout=_PATIENCE_SECONDS,
            # A click that is sent twice is another episode.
            init_args_for_pool_manager={"init_args_for_pool_manager": {"retries": False}},
        )
        connection = import_web("selenium.webdriver.chrome.remote_connection")
        with self._reporting():
            link = connection.ChromeRemoteConnection(address, client_config=settings)
            self._driver = webdriver.Remote(link, options=options)

    def _port(self, programs: Programs) -> int:
        output: Any = self.keeper.stdout
        said, deadline = b"", time.monotonic() + _PATIENCE_SECONDS
        while select.select([output], [], [], max(deadline - time.monotonic(), 0))[0]:
            if not (more := output.read1()):
                break
            if found := re.search(rb"successfully on port (\d+)\D", said := said + more):
                return int(found[1])
        raise BrowserError(f"{programs.chromedriver} did not open a port.")

    def _devtools(self, command: str, **parameters: Any) -> Any:
        with self._reporting():
            call = {"cmd": command, "params": parameters}
            return self._driver.execute("executeCdpCommand", call)["value"]

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except self._failures as error:
            cause = " ".join(str(getattr(error, "msg", None) or error).split())
            raise BrowserError(f"The browser failed: {cause}") from error
