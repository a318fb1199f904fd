"""Generates the manual's reference pages from their sources. `python -m scripts.reference` writes them."""

from scripts.reference import command_line, device_keys, instructions, passes

#: For each page of docs/reference, the function that gives its lines.
PAGES = {
    "command-line.md": command_line.lines,
    "device-keys.md": device_keys.lines,
    "instructions.md": instructions.lines,
    "passes.md": passes.lines,
}


def text_of(page: str) -> str:
    return "".join(f"{line}\n" for line in PAGES[page]())
