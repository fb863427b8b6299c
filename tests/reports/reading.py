"""Ways to read either page: by following its counts, and as Chromium really prints it."""

import shutil
import subprocess

import pytest

FOLLOW_COUNTS = """selector => [...document.querySelectorAll(selector)].map(link => {
    link.click();
    const count = text => text.match(/[\\d,]+/)[0].replaceAll(",", "");
    return [link.getAttribute("href"), count(link.textContent), count(document.getElementById("found").textContent)];
})"""


def printed_sheets(page, paper):
    """The text of each sheet."""
    if not shutil.which("pdftotext"):
        pytest.skip("needs poppler's pdftotext on PATH")
    read = subprocess.run(
        ["pdftotext", "-raw", "-", "-"], input=page.pdf(format=paper), capture_output=True, check=True
    )
    return [" ".join(sheet.split()) for sheet in read.stdout.decode().split("\f")[:-1]]
