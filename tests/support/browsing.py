"""Read and work a page in the browser."""

from harness import wait_for
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By


def text(browser, selector="main"):
    return browser.execute_script("return document.querySelector(arguments[0])?.textContent ?? ''", selector)


def texts(browser, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map(each => each.textContent)"
    return browser.execute_script(script, selector)


def shows(browser, words, selector="main"):
    wait_for(lambda: words in text(browser, selector), 30)


def _enter_on(browser, label):
    for _ in range(200):
        if browser.execute_script("return document.activeElement.textContent") == label:
            return ActionChains(browser).send_keys(Keys.ENTER).perform()
        ActionChains(browser).send_keys(Keys.TAB).perform()
    raise AssertionError(f"Tab never reaches {label}")


def press(browser, label):
    """By keyboard alone."""
    wait_for(lambda: browser.find_elements(By.XPATH, f"//form[not(@aria-busy)]/button[.='{label}']"), 30)
    _enter_on(browser, label)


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
