"""A page as HTML, Markdown or LaTeX. Every cell is escaped, unless it is a number or marked as LaTeX."""

import html
import re
from collections.abc import Iterable

from fastreg.tables.cells import Latex, Number
from fastreg.tables.page import Grid, Page, Row, visible
from fastreg.tables.text import column_widths, pad

_RULE = "1px solid currentColor"
_HTML_ALIGN = {"l": "left", "c": "center", "r": "right;white-space:nowrap"}
_MARKDOWN_ALIGN = {"l": ":{}-", "c": ":{}:", "r": "-{}:"}

# An underscore inside a word is literal in Markdown. At the start of a line, more characters are special.
_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]|$~]|(?<![^\W_])_|_(?![^\W_])")
_MARKDOWN_BLOCK = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+#]))")

_LATEX_SPECIAL = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "−": "$-$",
    }
)


def to_html(page: Page) -> str:
    # The classes stop a notebook from reading the text between two dollar signs as mathematics.
    parts = ['<div class="fastreg tex2jax_ignore mathjax_ignore">']
    if page.title:
        parts.append(f"<p><strong>{_html_text(page.title)}</strong></p>")
    parts.extend(_html_table(grid.map(_html_text)) for grid in page.grids)
    if page.notes:
        parts.append(f"<p><small>{'<br>'.join(map(_html_text, page.notes))}</small></p>")
    return "\n".join([*parts, "</div>"])


def _html_text(text: str) -> str:
    return html.escape(visible(text))


def _html_table(grid: Grid) -> str:
    styles = [f"padding:.15em .6em;text-align:{_HTML_ALIGN[align]}" for align in grid.align]
    parts = [
        '<table style="border-collapse:collapse;margin:.6em 0;font-variant-numeric:tabular-nums;'
        f'border-top:{_RULE}">'
    ]
    for group, tag, rows in [("thead", "th", grid.header), *(("tbody", "td", s) for s in grid.sections)]:
        if rows:
            parts.append(f'<{group} style="border-bottom:{_RULE}">')
            for row in rows:
                cells = (f'<{tag} style="{s}">{cell}</{tag}>' for cell, s in zip(row, styles, strict=True))
                parts.append(f"<tr>{''.join(cells)}</tr>")
            parts.append(f"</{group}>")
    return "\n".join([*parts, "</table>"])


def to_markdown(page: Page) -> str:
    parts = [f"**{_markdown_text(page.title.strip())}**"] if page.title else []
    parts.extend(_markdown_table(grid.map(_markdown_text)) for grid in page.grids if grid.align)
    parts.extend(_MARKDOWN_BLOCK.sub(r"\1\\", _markdown_text(note).lstrip()) for note in page.notes)
    return "\n\n".join(parts)


def _markdown_text(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", html.escape(visible(text), quote=False))


def _markdown_table(grid: Grid) -> str:
    widths = [max(width, 3) for width in column_widths(grid)]
    rule = [_MARKDOWN_ALIGN[a].format("-" * (w - 2)) for w, a in zip(widths, grid.align, strict=True)]
    # A pipe table has exactly one header row.
    first, *rest = grid.rows if grid.header else [[""] * len(widths), *grid.rows]
    return "\n".join(f"| {' | '.join(map(pad, row, widths, grid.align))} |" for row in (first, rule, *rest))


def to_latex(page: Page, label: str | None = None) -> str:
    body = "\n\\par\\medskip\n".join(_tabular(grid.map(_latex_cell)) for grid in page.grids if grid.align)
    if page.notes:
        notes = "".join(f"{_latex_text(note)}\\par\n" for note in page.notes)
        body += f"\n\\par\\smallskip\n{{\\footnotesize\n{notes}}}"
    if not (page.title or label):
        return body
    opening = ["\\begin{table}[htbp]", "\\centering", f"\\caption{{{_latex_text(page.title or '')}}}"]
    if label:
        if re.search(r"[\\{}%#~]", visible(label)):
            raise ValueError(f"label {label!r} is not a LaTeX key; use one such as 'tab:wages'")
        opening.append(f"\\label{{{label}}}")
    return "\n".join([*opening, "\\smallskip", body, "\\end{table}"])


def joined(parts: Iterable[str], separator: str = "") -> str:
    """One label from several, of which those marked as LaTeX stay so."""
    text = separator.join(parts := list(parts))
    marked = any(isinstance(part, Latex) for part in parts)
    return Latex(_latex_text(separator).join(map(_latex_text, parts)), text) if marked else text


def _latex_text(text: str) -> str:
    if isinstance(text, Latex):
        return text.source
    # Two hyphens would join into a dash.
    return re.sub("-(?=-)", "-{}", visible(text).translate(_LATEX_SPECIAL))


def _latex_cell(cell: str) -> str:
    if not isinstance(cell, Number) or "NaN" in cell:
        return _latex_text(cell)
    math = re.sub(r"e\+?(-?)0*(\d+)", r"\\times10^{\1\2}", cell).replace("inf", r"\infty")
    math = re.sub(r"\*+", r"{}^{\g<0>}", math)
    return f"${math}$"


def _tabular(grid: Grid) -> str:
    def line(row: Row) -> str:
        text = " & ".join(row)
        # The line break or rule before would take a leading bracket or star for its own argument.
        return ("{}" if text.lstrip().startswith(("[", "*")) else "") + text + " \\\\\n"

    groups = ("".join(map(line, rows)) for rows in (grid.header, *grid.sections) if rows)
    body = "\\midrule\n".join(groups)
    return f"\\begin{{tabular}}{{{grid.align}}}\n\\toprule\n{body}\\bottomrule\n\\end{{tabular}}"
