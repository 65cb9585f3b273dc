"""sbom.py BUILD_DIR OUTPUT_DIR: writes a CycloneDX SBOM and the licences of all that is compiled in.

Scanners cannot see static or header-only libraries. They are found here from what the compiler and
the linker really read, so that the list cannot fall behind the build.
"""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

PROGRAM = "runtime-watchdog"

# Their headers are read, but their code is the operating system's.
SHARED = {"glibc", "linux", "libxcrypt", "openssl", "systemd", "zlib"}

# By Debian source package, without its version.
LICENSES = {
    "abseil": "Apache-2.0",
    "boost": "BSL-1.0",
    "c-ares": "MIT",
    "fmtlib": "MIT",
    "gcc": "GPL-3.0-or-later WITH GCC-exception-3.1",
    "grpc": "Apache-2.0 AND BSD-3-Clause AND BSD-2-Clause",
    "libarchive": "BSD-2-Clause",
    "libyaml": "MIT",
    "nlohmann-json": "MIT",
    "protobuf": "BSD-3-Clause",
    "re": "BSD-3-Clause",
    "spdlog": "MIT",
}


class Library(NamedTuple):
    source: str
    version: str
    package: str


def output(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def system_files(build: Path) -> set[Path]:
    link_command = shlex.split(output("ninja", "-C", build, "-t", "commands", "-s", PROGRAM))
    names = {word for word in link_command if word.endswith(".a")}
    for record in output("ninja", "-C", build, "-t", "deps").split("\n\n"):
        if not record.startswith("tests/"):
            names.update(line.strip() for line in record.splitlines()[1:])
    return {Path(name).resolve() for name in names if name.startswith(("/usr/include/", "/usr/lib/", "/lib/"))}


def libraries(build: Path) -> list[Library]:
    # A query by file takes dpkg a moment, so each answer is used for all the files of its package.
    files, found = system_files(build), {}
    while files:
        package = output("dpkg-query", "--search", min(files)).splitlines()[-1].partition(": ")[0].split(", ")[0]
        files -= {min(files), *map(Path, output("dpkg-query", "--listfiles", package).splitlines())}
        fields = output("dpkg-query", "-Wf", "${source:Package} ${source:Version} ${Package}", package)
        library = Library(*fields.split())
        found.setdefault(library.source, library)
    return sorted(library for library in found.values() if library.source not in SHARED)


def component(library: Library) -> dict[str, Any]:
    purl = f"pkg:deb/debian/{library.source}@{quote(library.version)}?arch=source"
    expression = LICENSES.get(library.source.rstrip("0123456789.-"))
    return {
        "type": "library",
        "bom-ref": purl,
        "name": library.source,
        "version": library.version,
        "purl": purl,
        "licenses": [{"expression": expression} if expression else {"license": {"name": "see THIRD-PARTY-LICENSES"}}],
    }


def sbom(version: str, parts: list[Library]) -> dict[str, Any]:
    """It has no time stamp and no serial number, so that two builds give the same bytes."""
    components = [component(library) for library in parts]
    program = {"type": "application", "bom-ref": PROGRAM, "name": PROGRAM, "version": version}
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.5",
        "version": 1,
        "metadata": {"component": {**program, "licenses": [{"expression": "Apache-2.0"}]}},
        "components": components,
        "dependencies": [{"ref": PROGRAM, "dependsOn": [part["bom-ref"] for part in components]}],
    }


def licenses(parts: list[Library]) -> str:
    """Debian's copyright files, followed by the texts that they only point to."""
    texts = {
        f"{library.source} {library.version}": Path("/usr/share/doc", library.package, "copyright").read_text()
        for library in parts
    }
    for name in sorted(set(re.findall(r"/usr/share/common-licenses/[\w.-]*\w", "".join(texts.values())))):
        if Path(name).is_file():
            texts[name] = Path(name).read_text()
    return "".join(f"{'=' * 80}\n{title}\n{'=' * 80}\n\n{text}\n" for title, text in texts.items())


def main(build: Path, destination: Path) -> None:
    version = json.loads((build / "meson-info/intro-projectinfo.json").read_text())["version"]
    parts = libraries(build)
    destination.mkdir(parents=True, exist_ok=True)
    (destination / "sbom.cdx.json").write_text(json.dumps(sbom(version, parts), indent=2) + "\n")
    (destination / "THIRD-PARTY-LICENSES").write_text(licenses(parts))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
