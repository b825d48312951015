"""MkDocs hooks: add the pages that live outside docs/, and one for each public module."""

import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File

import ptan2

ROOT = Path(__file__).parent.parent
SAMPLES = [path.relative_to(ROOT).as_posix() for path in ROOT.glob("samples/*/README.md")]
# A page begins with "# Chapter 10: ...".
SAMPLES.sort(key=lambda name: int((ROOT / name).read_text("utf-8").split()[2].rstrip(":")))
SAMPLES.insert(0, "samples/README.md")
MODULES = [name for name in ptan2.__all__ if name != "common"]
MODULES += [f"common.{name}" for name in ptan2.common.__all__]


def on_config(config: Any) -> None:
    config.nav += [{"Samples": SAMPLES}, {"API": [{name: f"api/{name}.md"} for name in MODULES]}]


def on_files(files: Any, config: Any) -> None:
    pages = {name: (ROOT / name).read_text("utf-8") for name in ("CHANGELOG.md", *SAMPLES)}
    pages["index.md"] = (ROOT / "README.md").read_text("utf-8")
    pages |= {f"api/{name}.md": f"# ptan2.{name}\n\n::: ptan2.{name}" for name in MODULES}
    for name, text in pages.items():
        files.append(File.generated(config, name, content=text))


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Links are written for the repository. On the site, docs/ is the root and holds samples/."""
    markdown = markdown.replace("](../README.md", "](index.md")
    markdown = markdown.replace("](../samples/", "](samples/")
    return re.sub(r"\]\(((?:\.\./)*)docs/", r"](\1", markdown)
