"""The panel that describes the method and the data."""

from typing import Any

from digitlab.data import mnist
from digitlab.web.lab.page_state import PageState


def values(page: PageState) -> dict[str, Any] | None:
    data = page.opened.study.record.data if page.opened else page.data.info
    return {"data": data, "mnist": mnist if data.bundled else None}
