"""Progress bars on a terminal, and nothing in a pipe or from a worker process."""

import os
from typing import Any

from tqdm import tqdm


def progress_bar(description: str, total: int | None, unit: str, **options: Any) -> tqdm:
    return tqdm(
        desc=description,
        total=total,
        unit=unit,
        disable=None if os.environ.get("RANK", "0") == "0" else True,
        leave=False,
        dynamic_ncols=True,
        **options,
    )
