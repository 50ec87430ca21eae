"""Categories' names in a plot: wrapped, shortened in the middle, and in a font that has their letters."""

import textwrap
from collections.abc import Sequence

from matplotlib import font_manager

USUAL_FONT = "DejaVu Sans"
LINE = 28  # Latin letters; a wide one counts two


def readable_labels(names: Sequence[str]) -> tuple[list[str], list[str]]:
    """The labels, and the font families that show them. Letters that no font has are given by their numbers."""
    missing, families = {ord(letter) for name in names for letter in name if letter.isprintable()}, []
    fonts = sorted(font_manager.fontManager.ttflist, key=lambda font: (font.name != USUAL_FONT, font.name))
    for family in dict.fromkeys(font.name for font in fonts if not font.name.startswith("Last Resort")):
        if not missing:
            break
        path = font_manager.findfont(font_manager.FontProperties(family=[family]))
        if covered := missing.intersection(font_manager.get_font(path).get_charmap()):
            families.append(family)
            missing -= covered
    spelled = [name.translate({code: f"U+{code:04X} " for code in missing}) for name in names]
    return [_wrapped(name) for name in spelled], families or [USUAL_FONT]


def _wrapped(name: str) -> str:
    width = LINE // 2 if any(ord(letter) > 0x2E80 for letter in name) else LINE
    if len(lines := textwrap.wrap(name, width)) > 2:
        lines = [name[: width - 1] + "…", name[-width:]]
    return "\n".join(lines)
