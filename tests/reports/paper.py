"""A page as Chromium really prints it."""

import shutil
import subprocess

import pytest


def printed_sheets(page, paper):
    """The text of each sheet."""
    if not shutil.which("pdftotext"):
        pytest.skip("needs poppler's pdftotext on PATH")
    read = subprocess.run(
        ["pdftotext", "-raw", "-", "-"], input=page.pdf(format=paper), capture_output=True, check=True
    )
    return [" ".join(sheet.split()) for sheet in read.stdout.decode().split("\f")[:-1]]
