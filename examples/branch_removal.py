"""Does dropping branches in training make a network bear their removal? (Veit and others, 2016)"""

from typing import Any

import digitlab


def main(**changes: Any) -> digitlab.Study:
    settings: dict[str, Any] = {"preset": "small", "epochs": 5, "seeds": 4}
    return digitlab.study(plan="baseline", under="remove-branches=all", **settings | changes)


if __name__ == "__main__":
    study = main()
    print(study.verdicts[0].text)
    study.evaluate("remove-branches=none/4/3,4/2,3,4/all").export("branch-removal.svg")
