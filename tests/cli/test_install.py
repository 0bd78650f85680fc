"""What `cmake --install` puts under a prefix, used from outside the source."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from programs import BIN, ENVIRONMENT, blocks, commands, gpuctl, running_daemon


def run(*line, status=0, **options):
    result = subprocess.run([str(word) for word in line], capture_output=True, text=True, **options)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


@pytest.fixture(scope="module")
def prefix():
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        run("cmake", "--install", BIN.parent, "--prefix", "prefix", cwd=folder)
        yield Path(folder) / "prefix"


def build_with_pkg_config(prefix, compiler, *options, source=None):
    (library,) = prefix.glob("lib*/**/libgpujob.so")
    env = {**os.environ, "PKG_CONFIG_PATH": str(library.parent / "pkgconfig")}
    flags = run("pkg-config", "--cflags", "--libs", *options, "gpujob", env=env).split()
    flags = [flag.replace("-lgpujob", "-l:libgpujob.a") for flag in flags] if options else flags
    program, source = prefix.parent / "program", source or prefix / "share/doc/gpujob/examples/readout.c"
    run(
        *compiler.split(),
        "-Wall",
        "-Wextra",
        "-Werror",
        source,
        *flags,
        f"-Wl,-rpath,{library.parent}",
        "-o",
        program,
    )
    return program


def require_readout_works(program, daemon, **options):
    assert "frame 19: 19 photons" in run(program, env={**ENVIRONMENT, "GPUJOB_SOCKET": daemon}, **options)


@pytest.mark.parametrize("compiler", ["cc", pytest.param("c++ -x c++", marks=needs("c++"))])
def test_pkg_config(prefix, daemon, compiler):
    program = build_with_pkg_config(prefix, compiler)
    assert "[libgpujob.so.0]" in run("readelf", "--dynamic", program)
    require_readout_works(program, daemon)


def test_the_samples_of_the_c_api_are_one_program(prefix, daemon, tmp_path):
    whole, *fragments = blocks("c-api.md", "c")
    start, close, end = whole.partition("gpujob_close")
    (tmp_path / "example.c").write_text("".join([start, *fragments, close, end]))
    program = build_with_pkg_config(prefix, "cc", source=tmp_path / "example.c")
    total, frame = run(program, env={**ENVIRONMENT, "GPUJOB_SOCKET": daemon}, timeout=60).split()
    assert (total, len(frame), set(frame)) == ("5050", 512 * 1024 * 4, {"x"})


def test_static_linking(prefix, daemon):
    program = build_with_pkg_config(prefix, "cc", "--static")
    assert "libgpujob" not in run("readelf", "--dynamic", program)
    require_readout_works(program, daemon)


@pytest.mark.parametrize(
    ("language", "name"), [("C", "readout.c"), pytest.param("CXX", "readout.cc", marks=needs("c++"))]
)
def test_find_package(prefix, daemon, tmp_path, language, name):
    shutil.copy(prefix / "share/doc/gpujob/examples/readout.c", tmp_path / name)
    (lists,) = blocks("install.md", "cmake")
    (tmp_path / "CMakeLists.txt").write_text(lists.replace(" C)", f" {language})").replace("readout.c", name))
    run("cmake", "-G", "Ninja", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path / "build")
    require_readout_works(tmp_path / "build/readout", daemon)


@needs("c++")
def test_every_constant_has_its_plain_name_in_cxx(prefix):
    header = (prefix / "include/gpujob.h").read_text()
    enums = "".join(re.findall(r"enum[\w\s]*{.*?}", header, re.DOTALL))
    constants = set(re.findall(r"GPUJOB_\w+", enums))
    assert "GPUJOB_ZEROMQ" in constants
    source = f"#include <gpujob.h>\nlong all[] = {{{', '.join(constants)}}};"
    run(
        "c++",
        "-x",
        "c++",
        "-std=c++11",
        "-pedantic-errors",
        "-fsyntax-only",
        f"-I{prefix}/include",
        "-",
        input=source,
    )


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can be other users")
def test_a_member_is_served_and_others_are_told_the_group(prefix):
    group, installed = 61001, prefix / "bin/gpuctl"
    member = {"user": 61002, "group": 61002, "extra_groups": [group]}
    outsider = {**member, "extra_groups": []}
    program = build_with_pkg_config(prefix, "cc")
    launcher = ["setpriv", f"--regid={group}", "--clear-groups"]
    with running_daemon("--backend", "cpu", "--pool", "none", launcher=launcher) as daemon:
        os.chmod(Path(daemon).parent, 0o755)
        env = {**ENVIRONMENT, "GPUJOB_SOCKET": daemon}
        require_readout_works(program, daemon, **member)
        assert "only root" in run(installed, "trace", "-o", "/tmp/never.json", status=1, env=env, **member)
        for line in ([program], [installed, "status"], [installed, "doctor"]):
            assert f"usermod -aG {group} USER" in " ".join(run(*line, status=1, env=env, **outsider).split())


@needs("systemd-analyze")
def test_the_units_are_valid_and_hardened(prefix):
    units = sorted((prefix / "lib/systemd/system").iterdir())
    assert [unit.name for unit in units] == ["gpujob.service", "gpujob.socket"]
    assert f'ExecStart="{prefix}/bin/gpujobd"' in units[0].read_text()
    run("systemd-analyze", "verify", "--man=no", "--recursive-errors=no", *units)
    run("systemd-analyze", "security", "--offline=true", "--threshold=25", units[0])


def test_the_manual_has_every_command_and_option(prefix):
    page = (prefix / "share/man/man1/gpuctl.1").read_text().replace("\\-", "-")
    assert "jungfrau convert" in commands()
    for name in commands():
        section = page.split(f'.SH "gpuctl {name}"\n')[1].split(".SH")[0]
        options = re.findall(r"(?m)^  (?:-\w, )?(--[\w-]+)", gpuctl(*name.split(), "--help").stdout)
        assert all(option in section for option in set(options) - {"--socket", "--help"})
    page = (prefix / "share/man/man8/gpujobd.8").read_text().replace("\\-", "-")
    assert ".TP\n\\fB--limits.user.clients N\\fR\na user\\(aqs connections" in page


@pytest.mark.parametrize(
    ("line", "offers"),
    [
        ("gpuctl t", {"top", "trace"}),
        ("gpuctl --socket s jungfrau si", {"simulate"}),
        ("gpuctl help jung", {"jungfrau"}),
        ("gpuctl trace --", {"--output", "--seconds", "--force", "--socket", "--help"}),
        ("gpuctl trace -o ", set()),
        ("gpuctl top --sort m", {"memory"}),
        ("gpuctl top --sort = m", {"memory"}),
        ("gpuctl jungfrau convert in.npy --dtype i", {"i16", "i32"}),
        ("gpuctl jungfrau convert in.npy --force --ped", {"--pedestal"}),
        ("gpuctl bench --back", {"--backend"}),
        ("gpujobd --limits.user.c", {"--limits.user.clients"}),
        ("gpujobd --backend c", {"cuda", "cpu"}),
    ],
)
def test_completion(prefix, line, offers):
    words = line.split(" ")
    script = """source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _gpujob "$1" "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}" """
    env = {**ENVIRONMENT, "PATH": f"{prefix}/bin:{os.environ['PATH']}"}
    completion = prefix / "share/bash-completion/completions" / words[0]
    assert set(run("bash", "-c", script, completion, *words, env=env).split()) == offers
