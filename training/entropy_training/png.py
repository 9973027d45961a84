"""Matplotlib figures as PNG files."""

import io

from matplotlib.figure import Figure


def as_png(figure: Figure, dpi: int = 80) -> bytes:
    figure.savefig(content := io.BytesIO(), format="png", dpi=dpi)
    return content.getvalue()
