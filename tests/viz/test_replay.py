import shutil

import pytest
from playwright.sync_api import sync_playwright

import micrograd_bp as mg
from helpers import AWKWARD_LABELS
from micrograd_bp import Value


@pytest.fixture(scope="module")
def page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("no chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium).new_page(offline=True)


def gradient_shown(page, label):
    return page.locator(".node", has_text=label).locator("text").last.text_content()


def test_stepping_through_ends_on_the_engines_gradients(page, tmp_path):
    a, c = Value(0.7, "alpha"), Value(-2, "gamma")
    b = a * c
    y = b.tanh() + b * a
    page.goto(mg.replay(y).save(tmp_path / "steps 1.html").as_uri())
    assert a.grad == 0 and gradient_shown(page, "alpha") == "grad ?"
    assert page.locator(".node.pending").count() == 5

    said = []
    for _ in range(11):
        page.keyboard.press("ArrowRight")
        said.append(page.text_content("#arithmetic"))
    assert said[1] == "0.7 × (-2) = -1.4"
    assert "upstream 1 × local (-1.4) = -1.4" in said[7] and "paths meet: (-1.4) + " in said[9]
    y.backward()
    assert page.text_content("#position").startswith("Done")
    assert [gradient_shown(page, v.label) for v in (a, c)] == [f"grad {v.grad:.4g}" for v in (a, c)]

    page.click("#back")
    page.click("#back")
    assert gradient_shown(page, "alpha") == "grad -1.4"
    assert page.locator(".node.current").count() == 1
    page.fill("#slider", "0")
    assert gradient_shown(page, "alpha") == "grad ?"


def test_pan_and_zoom(page, tmp_path):
    page.goto(mg.replay(Value(1) * 2).save(tmp_path / "steps.html").as_uri())
    views = [page.get_attribute("svg", "viewBox")]
    page.mouse.move(300, 300)
    page.mouse.wheel(0, -100)
    page.wait_for_function(f"document.querySelector('svg').getAttribute('viewBox') != '{views[0]}'")
    views.append(page.get_attribute("svg", "viewBox"))
    page.mouse.down()
    page.mouse.move(350, 320)
    page.mouse.up()
    assert page.get_attribute("svg", "viewBox") not in views
    page.click("#fit")
    assert page.get_attribute("svg", "viewBox") == views[0]


def test_labels_stay_text_in_a_notebooks_frame(page):
    page.set_content(mg.replay(sum(Value(1, label) for label in AWKWARD_LABELS))._repr_html_())
    frame = page.frame_locator("iframe")
    frame.locator("#next").press("End")
    lines = frame.locator("#arithmetic").text_content().splitlines()
    assert lines == [f"grad of {label} = 1" for label in AWKWARD_LABELS]
