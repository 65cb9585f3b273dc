"""Runs every linter over the repository's files, or over the files that are named."""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

BUILD = Path("build")
BATCH_SIZE = 16
# Debian 12's default, 14, cannot parse the ranges of libstdc++.
CLANG_TIDY = "clang-tidy-16"
# The parts of src/, from the inside out. Each may include its own headers and those of the parts before it.
LAYERS = "base engine checks host policy kubelet clients probes actions store outputs daemon cli".split()
# These decide, and so do no I/O and start no thread.
PURE_LAYERS = ("engine", "checks")
IMPURE_HEADER = re.compile(r"<(.*[./].*|cstdio|iostream|fstream|filesystem|thread|mutex|future|random)>")


def run(*command: str | Path) -> str:
    """What the command printed if it failed, and otherwise nothing."""
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    return (result.stdout or f"{command[0]} exited {result.returncode}\n") if result.returncode else ""


def repository_files() -> list[Path]:
    listing = subprocess.check_output(["git", "ls-files", "-zco", "--exclude-standard"], text=True)
    return [Path(name) for name in listing.split("\0") if Path(name).is_file()]


def written_in(files: list[Path], suffix: str, interpreter: bytes) -> list[Path]:
    shebang = re.compile(rb"#!.*\b" + interpreter + rb"\b")
    return [file for file in files if file.suffix == suffix or shebang.match(file.read_bytes()[:80])]


def layer_of(path: Path) -> str:
    """For a path below src/."""
    if "probes" in path.parts:
        return "probes"
    return {"remediation": "engine", "explain": "checks", "bundle": "outputs"}.get(path.parts[0], path.parts[0])


def stray_includes(file: Path) -> str:
    """A line for each include of a file under src/ that points outward, or that brings I/O into a decision."""
    layer = layer_of(file.relative_to("src"))
    if layer not in LAYERS:
        return f"{file}: add its folder to LAYERS in tools/lint.py\n"
    outer = LAYERS[LAYERS.index(layer) + 1 :]
    return "".join(
        f"{file}: {layer} must not include {header}\n"
        for header in re.findall(r"^#include (\S+)", file.read_text(), re.MULTILINE)
        if layer_of(Path(header.strip('"'))) in outer or (layer in PURE_LAYERS and IMPURE_HEADER.fullmatch(header))
    )


def compiler_flags() -> dict[Path, tuple[str, ...]]:
    """What each source needs in order to parse. Warnings are the real compiler's business."""
    flags = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        directory = Path(entry["directory"])
        words = shlex.split(entry["command"])
        flags[(directory / entry["file"]).resolve()] = tuple(
            f"-I{(directory / word[2:]).resolve()}" if word.startswith("-I") else word
            for word in words
            if word.startswith(("-I", "-D", "-std=", "-isystem"))
        )
    return flags


def tidy(sources: list[Path], flags: tuple[str, ...]) -> str:
    """Lints sources as one translation unit, since nearly all the time goes to system headers.

    Private names of two files may clash there. Then each half is tried by itself.
    """
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as unit:
        unit.writelines(f'#include "{source}"\n' for source in sources)
        unit.flush()
        ours = f"--header-filter=^{re.escape(str(Path.cwd()))}/(src|tests|packaging|tools)/"
        command = [CLANG_TIDY, "--quiet", "--config-file=.clang-tidy", ours, unit.name, "--", "-w", *flags]
        # With one cheap check, a clash is found in a fraction of the time.
        if len(sources) == 1 or "clang-diagnostic-error" not in run(
            command[0], "--checks=-*,misc-misplaced-const", *command[1:]
        ):
            return run(*command)
    half = len(sources) // 2
    return tidy(sources[:half], flags) + tidy(sources[half:], flags)


def tidy_batches(files: list[Path]) -> list[tuple[list[Path], tuple[str, ...]]]:
    flags = compiler_flags()
    folders = defaultdict(list)
    for source in sorted(file.resolve() for file in files):
        if source in flags:
            folders[source.parent, flags[source]].append(source)
    return [
        (sources[start : start + BATCH_SIZE], folder_flags)
        for (_, folder_flags), sources in folders.items()
        for start in range(0, len(sources), BATCH_SIZE)
    ]


def lint(files: list[Path]) -> dict[str, str]:
    """Each linter that had something to read, with its complaints."""
    results = {}
    for command, inputs in [
        (["clang-format", "--dry-run", "--Werror"], [file for file in files if file.suffix in (".cpp", ".h")]),
        (["shellcheck", "--external-sources"], written_in(files, ".sh", b"(ba)?sh")),
        (["flake8"], written_in(files, ".py", b"python3")),
    ]:
        if inputs:
            results[command[0]] = run(*command, *inputs)
    if sources := [file for file in files if file.parts[0] == "src" and file.suffix in (".cpp", ".h")]:
        results["includes"] = "".join(map(stray_includes, sources))
    if batches := tidy_batches(files):
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            results["clang-tidy"] = "".join(pool.map(lambda batch: tidy(*batch), batches))
    return results


def write_junit(results: dict[str, str], path: Path) -> None:
    suite = ElementTree.Element("testsuite", name="lint")
    for linter, complaints in results.items():
        case = ElementTree.SubElement(suite, "testcase", name=linter)
        if complaints:
            ElementTree.SubElement(case, "failure")
    ElementTree.ElementTree(suite).write(path)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev lint", description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE", help="a file or a folder")
    parser.add_argument("--junit", type=Path, metavar="FILE", help="also write the results there")
    arguments = parser.parse_args()
    for path in arguments.files:
        if not path.exists():
            parser.error(f"{path} does not exist; paths start at the top of the repository")

    wanted = [path.resolve() for path in arguments.files or [Path()]]
    results = lint([file for file in repository_files() if any(map(file.resolve().is_relative_to, wanted))])
    for linter, complaints in results.items():
        print(f"{complaints}{linter}: {'FAILED' if complaints else 'ok'}")
    if arguments.junit:
        write_junit(results, arguments.junit)
    return int(any(results.values()))


if __name__ == "__main__":
    sys.exit(main())
