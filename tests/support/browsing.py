"""Read and work a page in the browser."""

import os
import shutil

from harness import wait_for
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By

# The page asks for news each second, and a button that has changed ignores clicks for a moment.
HURRY = "{ const later = setTimeout; window.setTimeout = (act, ms) => later(act, ms < 2000 ? ms / 3 : ms); }"
QUIET = ["disable-gpu", "disable-quic", "disable-background-networking", "disable-component-update", "disable-sync"]


def chromium(folder):
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ["headless", "no-first-run", f"user-data-dir={folder}", *QUIET, *["no-sandbox"] * (not os.geteuid())]:
        options.add_argument(f"--{flag}")
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


def text(browser, selector="main"):
    return browser.execute_script("return document.querySelector(arguments[0])?.textContent ?? ''", selector)


def texts(browser, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map(each => each.textContent)"
    return browser.execute_script(script, selector)


def shows(browser, words, selector="main"):
    wait_for(lambda: words in text(browser, selector), 30)


def _ready(browser, label):
    path = f"//form[not(@aria-busy)]/button[.='{label}']"
    wait_for(lambda: browser.find_elements(By.XPATH, path), 30)
    return browser.find_element(By.XPATH, f"//button[.='{label}']")


def press(browser, label):
    _ready(browser, label).send_keys(Keys.ENTER)


def press_by_tab(browser, label):
    """By keyboard alone."""
    _ready(browser, label)
    for _ in range(200):
        if browser.execute_script("return document.activeElement.textContent") == label:
            return ActionChains(browser).send_keys(Keys.ENTER).perform()
        ActionChains(browser).send_keys(Keys.TAB).perform()
    raise AssertionError(f"Tab never reaches {label}")


def follow(browser, words, selector="main"):
    """The first link there that has these words, by its Enter key."""
    shows(browser, words, selector)
    before = browser.current_url
    link = browser.find_element(By.CSS_SELECTOR, selector).find_element(By.PARTIAL_LINK_TEXT, words)
    link.send_keys(Keys.ENTER)
    wait_for(lambda: browser.current_url != before, 30)


def as_phone(browser):
    size = {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)


def in_scheme(browser, scheme):
    features = [{"name": "prefers-color-scheme", "value": scheme}]
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})


def page_size(browser):
    return browser.execute_script(
        "const {scrollWidth, scrollHeight} = document.documentElement; return [scrollWidth, scrollHeight]"
    )
