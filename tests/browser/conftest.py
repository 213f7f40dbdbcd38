import json
import os
import secrets
import shutil
import subprocess
import sys
import time

import pytest

PATIENCE = 300  # seconds for any one step, since the machine may be busy
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
KERNEL_READY = """() => {
    const kernel = window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel;
    return kernel?.connectionStatus === "connected" && kernel.status === "idle";
}"""
SETTINGS = {
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/notebook-extension/tracker": {"windowingMode": "none"},  # or cells off the screen are not drawn
}


@pytest.fixture
def page():
    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if chromium is None:
        pytest.skip("Chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET, timeout=PATIENCE * 1000)
        page = browser.new_page(viewport={"width": 1500, "height": 1100})
        page.set_default_timeout(PATIENCE * 1000)
        yield page
        browser.close()


@pytest.fixture
def wait_for_kernel(page):
    return lambda: page.wait_for_function(KERNEL_READY)


@pytest.fixture
def lab(page, tmp_path, outputs):
    """Starts JupyterLab on `tmp_path`, with settings of its own, and returns a function that opens a notebook there."""
    private, token = tmp_path / ".jupyter", secrets.token_hex(16)
    names = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "JUPYTERLAB_WORKSPACES_DIR", "IPYTHONDIR")
    folders = {name: private / name.lower() for name in (*names, "JUPYTERLAB_SETTINGS_DIR")}
    for plugin, settings in SETTINGS.items():
        file = folders["JUPYTERLAB_SETTINGS_DIR"] / f"{plugin}.jupyterlab-settings"
        file.parent.mkdir(parents=True)
        file.write_text(json.dumps(settings))
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",  # any free one
        f"--ServerApp.root_dir={tmp_path}",
        "--LabApp.expose_app_in_browser=True",
        "--LabApp.extension_manager=readonly",
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    environment = os.environ | {name: str(folder) for name, folder in folders.items()} | {"JUPYTER_TOKEN": token}
    with (private / "log").open("w") as log:
        command = [sys.executable, "-m", "jupyterlab", *options]
        server = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    try:
        address = wait_for_address(server, folders["JUPYTER_RUNTIME_DIR"], private / "log")
        yield lambda notebook: page.goto(f"{address}lab/tree/{notebook}?token={token}")
    finally:
        server.terminate()  # the server stops its kernels
        try:
            server.wait(60)
        except subprocess.TimeoutExpired:
            server.kill()


def wait_for_address(server, runtime, log):
    """The server writes its address to a file, and then a page that redirects to it."""
    deadline = time.monotonic() + PATIENCE
    while not any(runtime.glob("jpserver-*-open.html")):
        assert server.poll() is None and time.monotonic() < deadline, f"JupyterLab did not start:\n{log.read_text()}"
        time.sleep(0.2)
    return json.loads(next(runtime.glob("jpserver-*.json")).read_text())["url"]
