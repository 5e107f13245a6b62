"""Gets the varied sets of ``sets.yml`` from their repositories. It takes data, and no code."""

import argparse
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml

SETS: dict[str, dict[str, Any]] = yaml.safe_load(Path(__file__).with_name("sets.yml").read_text())
# Some YOLO sets use a few more class numbers than they name.
_SPARE_NAMES = 4
UNNAMED = "unnamed"


def download(source: dict[str, Any], remote: str, folder: Path) -> None:
    """Put a set's images and labels in `folder`, which appears only once it is whole."""
    with TemporaryDirectory(dir=folder.parent.resolve()) as scratch:
        git, commit = ["git", "-C", scratch], source["commit"]
        for command in (
            ["init", "--quiet"],
            ["config", "maintenance.auto", "false"],
            ["remote", "add", "origin", remote],
            # With a filter and a sparse checkout, only the files below `paths` are downloaded.
            ["fetch", "--quiet", "--depth=1", "--filter=blob:none", "origin", commit],
            ["sparse-checkout", "set", "--no-cone", *(f"/{path}/" for path in source["paths"])],
            ["checkout", "--quiet", commit],
        ):
            subprocess.run([*git, *command], check=True)
        partial, top = Path(scratch, "set"), source["paths"][0].split("/")[0]
        partial.mkdir()
        Path(scratch, top).rename(partial / top)
        if "names" in source:
            stated = subprocess.check_output([*git, "show", f"{commit}:{source['names']}"])
            names = [*yaml.safe_load(stated)["names"], *[UNNAMED] * _SPARE_NAMES]
            (images,) = [one.relative_to(partial).as_posix() for one in partial.rglob("images")]
            (partial / "data.yaml").write_text(yaml.safe_dump(dict(train=images, names=names)))
        partial.rename(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("data/varied"), metavar="DIR")
    parser.add_argument(
        "--remote",
        default="https://github.com/{owner}/{name}.git",
        help="where a repository is, for those who keep a mirror (default: %(default)s)",
    )
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    for set_name, source in SETS.items():
        if not (args.out / set_name).exists():
            owner, name = source["repository"].split("/")
            print(f"{set_name}: {source['repository']} ({source['licence']})", flush=True)
            download(source, args.remote.format(owner=owner, name=name), args.out / set_name)


if __name__ == "__main__":
    main()
