#!/usr/bin/env python3
"""Writes the licence notices of everything that one build of a library links, as one text file.

Give it the Cargo package, the targets and the features of that build:

    scripts/notices.py serin-c --target aarch64-apple-ios --no-default-features --output THIRD_PARTY_NOTICES.txt

It needs only Cargo and Python 3.9, and fails if it finds no licence text for a dependency.
"""

from __future__ import annotations

import argparse
import json
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

NOTICE_FILE = re.compile(r"licen[cs]e|unlicense|copying|copyright|notice", re.IGNORECASE)
# The Apache licence names no author, so one copy serves every crate that offers it and ships no file.
OFFERS_APACHE = re.compile(r"(.*(OR |/))?Apache-2\.0(( OR|/).*)?")
APACHE_TITLE = "Apache License Version 2.0, January 2004"
RULE = "=" * 79


@dataclass
class Component:
    """A crate, or Rust's standard library."""

    name: str
    licence: str
    files: list[Path]


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def linked_crates(build: argparse.Namespace) -> set[str]:
    """Each as `NAME vVERSION`. Only `cargo tree` resolves features as a build does; `cargo metadata` finds more."""
    command = ["cargo", "tree", "--manifest-path", str(build.manifest_path), "--package", build.package]
    command += ["--edges", "normal,no-proc-macro", "--prefix", "none"]
    command += [f"--target={target}" for target in build.target]
    command += [f"--features={features}" for features in build.features]
    if build.no_default_features:
        command.append("--no-default-features")
    return {" ".join(line.split()[:2]) for line in output_of(*command).splitlines() if line}


def dependencies(build: argparse.Namespace) -> list[Component]:
    features = " ".join(build.features).replace(",", " ").split()
    command = ["cargo", "metadata", "--format-version=1", "--manifest-path", str(build.manifest_path)]
    command += [f"--filter-platform={target}" for target in build.target]
    command += [f"--features={name if '/' in name else f'{build.package}/{name}'}" for name in features]
    packages = json.loads(output_of(*command))["packages"]
    by_name = {f"{package['name']} v{package['version']}": package for package in packages}

    components = []
    for name in sorted(linked_crates(build)):
        package = by_name[name]
        is_serin = package["source"] is None
        if not is_serin:
            folder = Path(package["manifest_path"]).parent
            files = [path for path in folder.iterdir() if path.is_file() and NOTICE_FILE.match(path.name)]
            licence = package["license"] or "see its files"
            # The Mozilla licence has whoever ships a binary say where the source is.
            source = f"; its unchanged source is at {package['repository']}" if "MPL" in licence else ""
            components.append(Component(name, licence + source, sorted(files)))
    return components


def standard_library() -> Component:
    version = output_of("rustc", "--version").split()[1]
    folder = Path(output_of("rustc", "--print", "sysroot").strip(), "share/doc/rust/licenses")
    # Its tables of characters come from Unicode. Some distributions of Rust keep these files elsewhere.
    files = [folder / "Apache-2.0.txt", folder / "Unicode-3.0.txt"]
    return Component(f"Rust's standard library v{version}", "MIT OR Apache-2.0", [f for f in files if f.exists()])


def notices(components: list[Component]) -> str:
    """A list of the components, then each different text once, under the names of those that it covers."""
    texts: dict[str, str] = {}
    covered: dict[str, list[str]] = {}
    for component in components:
        for file in component.files:
            text = file.read_text(encoding="utf-8", errors="replace").strip("\n")
            words = " ".join(text.split())
            texts.setdefault(words, text)
            covered.setdefault(words, []).append(component.name)

    apache = next((words for words in texts if words.startswith(APACHE_TITLE)), None)
    for component in components:
        if component.files:
            continue
        if apache is None or not OFFERS_APACHE.fullmatch(component.licence) or " AND " in component.licence:
            sys.exit(f"error: {component.name} ({component.licence}) has no licence file")
        covered[apache].append(component.name)

    lines = ["Serin is under the Apache License 2.0. This build of it includes:", ""]
    lines += [f"  {component.name}: {component.licence}" for component in components]
    for words, text in texts.items():
        lines += ["", RULE, *covered[words], RULE, "", text]
    return "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("package")
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--target", action="append", default=[], help="may be repeated; the host by default")
    parser.add_argument("--features", action="append", default=[])
    parser.add_argument("--no-default-features", action="store_true")
    parser.add_argument("--manifest-path", type=Path, default=Path(__file__).resolve().parents[1] / "Cargo.toml")
    build = parser.parse_args()
    build.target = build.target or [output_of("rustc", "--print", "host-tuple").strip()]

    text = notices([standard_library(), *dependencies(build)])
    build.output.parent.mkdir(parents=True, exist_ok=True)
    build.output.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
