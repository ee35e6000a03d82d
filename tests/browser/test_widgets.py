"""The live pictures, in a real JupyterLab on loopback."""

import json
import os
import secrets
import socket
import subprocess
import sys
import time

import nbformat
import pytest
from playwright.sync_api import expect

expect.set_options(timeout=60_000)

PICTURES = {
    "simplex": "Simplex((3, 2, 2), categories=['red', '$1$', '</svg><b>'], random_seed=1)",
    "restaurant": "Restaurant(n_customers=0, random_seed=1)",
    "sticks": "StickBreaking(random_seed=1)",
    "writer": "DocumentWriter(random_seed=1)",
    "forces": "TopicForces(random_seed=1)",
    "topic_gibbs": "TopicGibbs(random_seed=1)",
    "mixture_gibbs": "MixtureGibbs(random_seed=1)",
}
SETTINGS = {
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/notebook-extension/tracker": {"windowingMode": "none"},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("lab")


@pytest.fixture(scope="module")
def address(folder):
    """Start JupyterLab with settings of its own, and yield a function giving a file's address."""
    for name, values in SETTINGS.items():
        path = folder / "config/lab/user-settings" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(values))
    homes = {f"JUPYTER_{kind.upper()}_DIR": str(folder / kind) for kind in ("config", "data")}
    token = secrets.token_hex()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [
        *(
            sys.executable,
            "-m",
            "jupyterlab",
            "--no-browser",
            "--allow-root",
            "--expose-app-in-browser",
        ),
        *("--ip=127.0.0.1", f"--port={port}", "--port-retries=0", "--log-level=ERROR"),
        "--LabApp.extension_manager=readonly",
    ]
    server = subprocess.Popen(
        command, cwd=folder, env=os.environ | homes | {"JUPYTER_TOKEN": token}
    )
    try:
        for _ in range(600):
            with socket.socket() as probe:
                if server.poll() is not None or probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.2)
        yield lambda name: f"http://127.0.0.1:{port}/doc/tree/{name}?token={token}"
    finally:
        server.terminate()
        server.wait(30)


def command(page, name):
    page.evaluate("(name) => { window.jupyterapp.commands.execute(name); }", name)


@pytest.fixture(scope="module")
def lab(module_page, address, folder):
    """Return a page on which a notebook of every picture has run."""
    cells = [f"from stickbreak import widgets\nwidgets.{call}" for call in PICTURES.values()]
    kernel = {"name": "python3", "display_name": "Python 3"}
    notebook = nbformat.v4.new_notebook(
        cells=[nbformat.v4.new_code_cell(cell) for cell in cells], metadata={"kernelspec": kernel}
    )
    nbformat.write(notebook, folder / "live.ipynb")
    module_page.goto(address("live.ipynb"))
    expect(module_page.locator(".jp-CodeCell")).to_have_count(len(PICTURES))
    expect(module_page.locator("#jp-main-statusbar")).to_contain_text("| Idle")
    module_page.locator(".jp-CodeCell .jp-InputPrompt").first.click()
    command(module_page, "notebook:run-all-cells")
    expect(module_page.locator(".stickbreak svg")).to_have_count(len(PICTURES))
    return module_page


@pytest.fixture
def picture(lab, screenshot, request):
    """Return the picture that the test is named after, and photograph it afterwards."""
    name = request.node.name.removeprefix("test_")
    live = lab.locator(".stickbreak").nth(list(PICTURES).index(name))
    live.scroll_into_view_if_needed()
    yield live
    screenshot(live, name, animations="disabled")


def press(picture, name):
    picture.get_by_role("button", name=name, exact=True).click()


def test_simplex(picture):
    expect(picture).to_contain_text("Prior Dir(3, 2, 2)")
    for name in ("+10 red", "+10 red", "+1 $1$", "+10 </svg><b>"):
        press(picture, name)
    expect(picture).to_contain_text("Posterior Dir(23, 3, 12)")
    picture.locator("[name=alpha_1]").fill("100")
    expect(picture).to_contain_text("Posterior Dir(23, 2, 12)")
    expect(picture.locator("b")).to_have_count(0)


def test_restaurant(picture):
    for table in (0, 0, 0, 1, 1, 2):
        press(picture, f"Seat at table {table}")
    picture.get_by_role("button", name="Seat at table 2").press("Enter")
    expect(picture).to_contain_text("Customers: 7. Tables: 3.")
    for table, chance in enumerate(["0.375", "0.250", "0.250", "0.125"]):
        expect(picture.get_by_role("button", name=f"Seat at table {table}")).to_contain_text(chance)
    picture.locator("[name=alpha]").fill("150")
    expect(picture).to_contain_text("With α = 10 and")
    press(picture, "Seat ten")
    expect(picture).to_contain_text("Customers: 17.")


def test_sticks(picture):
    for position in range(100, 151):
        picture.locator("[name=alpha]").fill(str(position))
    expect(picture).to_contain_text("With α = 10 and")
    press(picture, "Break ten times")
    expect(picture).to_contain_text("Breaks: 16.")


def test_writer(picture):
    press(picture, "Write ten")
    press(picture, "Play")
    expect(picture.get_by_role("alert")).to_contain_text("The page is full")
    expect(picture.get_by_role("button", name="Play")).to_be_visible()


def test_forces(picture):
    picture.locator("[name=alpha]").fill("200")
    expect(picture).to_contain_text("α = 100 per topic")
    picture.locator("[name=alpha]").fill("50")
    expect(picture).to_contain_text("α = 0.1 per topic")


def test_topic_gibbs(picture):
    for chance in ("0.278", "0.382", "0.340"):
        expect(picture).to_contain_text(chance)
    press(picture, "apple in document 1")
    press(picture, "Resample this word")
    expect(picture).to_contain_text("“mirror” in document 1 is out of the counts.")


def test_mixture_gibbs(picture):
    for _ in range(5):
        press(picture, "Sweep")
    press(picture, "Lift point 5")
    press(picture, "Reseat this point")
    expect(picture).to_contain_text("Point 6 has left its table. Point 5 drew")


def test_stills_show_only_where_the_pictures_are_not_live(lab, page, address, folder, screenshot):
    stills = "img[class^=stickbreak-still]"
    expect(lab.locator(stills)).to_have_count(len(PICTURES))
    expect(lab.locator(f"{stills}:visible")).to_have_count(0)
    command(lab, "docmanager:save")
    expect(lab.locator("#jp-main-statusbar")).to_contain_text("Saving completed")
    saved = nbformat.read(folder / "live.ipynb", as_version=4)
    saved.metadata["title"] = "A copy that is not signed as trusted"
    nbformat.write(saved, folder / "saved.ipynb")
    page.goto(address("saved.ipynb"))
    expect(page.locator(f"{stills}:visible")).to_have_count(len(PICTURES))
    expect(page.locator(f"{stills}:visible").first).to_have_js_property("naturalWidth", 760)
    screenshot(page, "saved")
