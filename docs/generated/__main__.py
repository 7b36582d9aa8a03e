"""Writes every file that follows from the source: `make docs`."""

from generated import ROOT, files

for name, text in files().items():
    (ROOT / name).write_text(text, encoding="utf-8")
