import os
import re
import shutil
import subprocess

import pytest
from helpers import noisy

import cdeeponet as cd

BROWSER = shutil.which("chromium") or shutil.which("google-chrome")
PROBE = """<iframe src="report.html" width="{width}" onload="
  const page = this.contentDocument, root = page.documentElement;
  document.title = [root.scrollWidth - root.clientWidth, page.scripts.length,
                    [...page.images].filter(image => image.naturalWidth).length,
                    page.querySelector('h1').textContent.includes('<' + 'script>')]"></iframe>"""


@pytest.mark.skipif(not BROWSER, reason="needs Chromium")
@pytest.mark.parametrize("width", [1280, 360])
def test_the_report_fits_the_window_and_shows_its_pictures_and_names(tmp_path, width):
    data = noisy(200)
    data.names = cd.Names(outputs="<script>alert(1)</script>" + "long" * 30)
    cd.calibrate(cd.Given(), data[:100]).report(data[100:], tmp_path / "report.html")
    (tmp_path / "probe.html").write_text(PROBE.format(width=width))
    options = ["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]
    options += ["--disable-component-update", "--disable-sync", "--allow-file-access-from-files"]
    options += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [BROWSER, *options, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
    page = subprocess.run(
        [*command, (tmp_path / "probe.html").as_uri()], capture_output=True, text=True, timeout=60
    )
    assert re.search("<title>(.*)</title>", page.stdout)[1] == "0,0,5,true"
