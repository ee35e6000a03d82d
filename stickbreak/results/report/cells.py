"""Values as a reader wants to see them."""

from typing import Any

import numpy as np
import pandas as pd


def number_text(value: float) -> str:
    """Return a number to four significant digits, and without an exponent unless it is extreme."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def cell_text(value: Any) -> str:
    """Return a table's cell or label as text. A gap is blank."""
    if isinstance(value, tuple):
        return " · ".join(map(cell_text, value))
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    return number_text(float(value)) if isinstance(value, float | np.floating) else str(value)
