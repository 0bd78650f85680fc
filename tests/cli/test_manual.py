"""The manual says what the programs do: its sessions run, its options exist and its links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from programs import BIN, ENVIRONMENT, SHARED, SOURCE, blocks, gpuctl, page, running_daemon

DUMP = SHARED / "data/cms/dump.bin"
CUDASIM = os.environ.get("GPUJOB_CUDASIM")


def require_session(name, daemon, folder):
    """Each `$` line prints the lines below it, in which `...` stands for anything."""
    steps = re.findall(r"(?m)^\$ (.*)\n((?:[^$].*\n)*)", "".join(blocks(name, "console")))
    assert steps
    path = f"{BIN}:{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = {**ENVIRONMENT, "PATH": path, "GPUJOB_SOCKET": daemon}
    for line, shown in steps:
        printed = subprocess.check_output(line, shell=True, cwd=folder, env=env, text=True)
        assert re.fullmatch(".*".join(map(re.escape, shown.split("..."))), printed), line


@pytest.mark.parametrize("name", ["gpuctl.md", "bricks.md"])
def test_sessions(daemon, tmp_path, name):
    require_session(name, daemon, tmp_path)


@pytest.mark.skipif(not DUMP.exists(), reason=f"there is no {DUMP} (set GPUJOB_SHARED)")
def test_the_cms_session(daemon, tmp_path):
    shutil.copy(DUMP, tmp_path)
    require_session("cms.md", daemon, tmp_path)


@pytest.mark.skipif(not CUDASIM, reason="this build has no CUDA, or the simulator was not found")
def test_the_plugin_session(tmp_path):
    shutil.copy(SOURCE / "client/examples/plugin/threshold.cu", tmp_path)
    launcher = [CUDASIM, "--memory=128M", "--"]
    with running_daemon("--backend", "cuda", "--pool", "none", launcher=launcher) as daemon:
        require_session("plugins.md", daemon, tmp_path)


def options(text):
    return set(re.findall(r"(?<![\w-])--[a-z][\w-]*", text))


@pytest.mark.parametrize(
    ("name", "commands"),
    [
        ("jungfrau-commands.md", "jungfrau simulate, jungfrau convert, jungfrau clusters"),
        ("cms.md", "cms digi"),
        ("bricks.md", "brick stencil, brick pack, brick unpack"),
        ("operating.md", "status, top, events, metrics, trace, kick, doctor"),
        ("gpuctl.md", "run, kernels, buffer put, buffer get, buffer dump, buffer ls, jungfrau split"),
    ],
)
def test_a_page_has_the_options_of_its_commands_and_no_others(name, commands):
    helps = "".join(gpuctl(*command.split(), "--help").stdout for command in commands.split(", "))
    common = {"--socket", "--help", "--output"}
    assert options(page(name)) - common == options(helps) - common


def test_every_setting_is_described():
    settings = subprocess.check_output([BIN / "gpujobd", "--help"], text=True).split("\nSettings")[1]
    names = set(re.findall(r"(?m)^  --(?:limits\.\w+\.)?(\S+)", settings))
    tables = page("daemon.md") + page("guarantees.md")
    assert names == set(re.findall(r"(?m)^\| `([\w-]+)` \|", tables))


def test_links():
    for path in [*SOURCE.glob("*.md"), *SOURCE.glob("docs/*.md")]:
        for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", path.read_text()):
            target = path.parent / file if file else path
            assert target.exists(), f"{path.name}: {file}"
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
                anchors = [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
                assert anchor in anchors, f"{path.name}: {file}#{anchor}"
