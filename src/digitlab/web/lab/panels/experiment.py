"""The form that sets up a study."""

from typing import Any

from digitlab import wording
from digitlab.settings import DATA_SETTINGS, STORED
from digitlab.spec import PRESETS
from digitlab.studies.design import LISTS, VARIABLE
from digitlab.web.lab.form import UPLOAD_FIELDS
from digitlab.web.lab.page_state import PageState


def values(page: PageState) -> dict[str, Any] | None:
    form = page.experiment
    return {
        "form": form,
        "presets": PRESETS.values(),
        "backends": [("", "auto"), *((name, name) for name in page.host.backends)],
        "download": page.host.bytes_to_download([c.spec for c in form.layout.configurations])
        if form.layout
        else 0,
        "datasets": [
            ("", "MNIST"),
            *(
                (
                    STORED + each.id,
                    f"{each.name} ({wording.counted(len(each.class_names), 'class', 'classes')})",
                )
                for each in page.store.datasets()
            ),
        ],
        "counts": [
            ("", "All"),
            *(
                (str(n), f"{n:,}")
                for n in (10_000, 4_000, 1_000)
                if n < 0.9 * page.data.info.pool_images
            ),
        ],
        "upload": UPLOAD_FIELDS,
        "preparations": DATA_SETTINGS["preparation"].kind.choices,
        "variable": VARIABLE,
        "lists": LISTS,
        "parameters": page.data.info.network(form.spec).parameters,
        "data": page.data.info,
    }
