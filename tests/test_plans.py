import shlex
from itertools import permutations

import pytest
from conftest import QUICK_FLAGS

import digitlab
from digitlab.data.mnist import INFO
from digitlab.errors import InputError
from digitlab.studies.design.parsing import parse_design
from digitlab.studies.design.plans import lay_out
from digitlab.studies.design.study_file import with_study_file

pytestmark = pytest.mark.quick


def layout(**options):
    return lay_out(parse_design({"preset": "small", **options}), INFO)


def branch_sets(**options):
    return [c.spec.drop_branches for c in layout(**options).configurations]


def test_each_plan():
    assert branch_sets() == [()]
    assert branch_sets(plan="baseline") == [(), (1, 2, 3, 4)]
    assert branch_sets(plan="baseline", drop_branches=[2], drop_rate=0.3) == [(), (2,)]
    assert branch_sets(plan="subsets", drop_branches="1,3") == [(), (1,), (3,), (1, 3)]
    assert len(set(layout(plan="subsets").specs())) == 48
    for order in permutations((1, 2, 3, 4)):
        assert list(map(set, branch_sets(plan="order", order=order))) == [
            set(order[:n]) for n in range(5)
        ]


def test_vary_crosses_with_the_plan_and_trains_the_baseline_once():
    crossed = layout(plan="baseline", vary=["drop-rate=0.25,0.5"])
    assert [c.spec.drop_rate for c in crossed.configurations] == [0, 0.25, 0.5]
    crossed = layout(vary=["widths=64,32/128,64", "dropout=0,0.2"])
    assert crossed.differences() == {"widths": [(64, 32), (128, 64)], "dropout": [0, 0.2]}
    assert crossed == layout(vary={"widths": [[64, 32], [128, 64]], "dropout": [0, 0.2]})


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"vary": "dropuot=0,0.1"}, "did you mean dropout"),
        ({"vary": "dropout=0.1,0.10"}, "nothing differs"),
        ({"vary": "dropout"}, "two different values"),
        ({"vary": "widths=64,32"}, "widths=A/B"),
        ({"vary": "dropout=0,1"}, "dropout must be"),
        ({"vary": "seed=1,2"}, "use seeds"),
        ({"vary": "drop_rate=0,0.5"}, "no branch is droppable"),
        ({"drop_rate": 0.5}, "no branch is droppable"),
        ({"vary": "lr=1,2", "lr": 3}, "also set"),
        ({"plan": "baseline", "drop_rate": 0}, "nothing differs"),
        ({"plan": "baseline", "preset": "classic"}, "plain"),
        ({"plan": "order", "order": "1,1,2"}, "once"),
        ({"plan": "order", "order": "5"}, "not 5"),
        ({"plan": "subsets", "order": "1,2"}, "belongs to the plan order"),
        ({"plan": "subsets", "seeds": 1000}, "limit is 10,000"),
        ({"vary": {"lr": range(1, 1000), "epochs": range(1, 1000)}}, "limit is 10,000"),
        ({"seed": 2**32 - 1}, "no room"),
        ({"seeds": "auto"}, "needs a verdict"),
        ({"seeds": 5, "max_seeds": 8}, "is for automatic seeds"),
        ({"configurations": ["a", "b"]}, "b would train just as"),
        ({"configurations": ["a", "a lr=1"]}, "a name of its own"),
        ({"configurations": ["lr=1"]}, "must begin with a name"),
        ({"configurations": ["a", "b lr"]}, "b: write each setting once"),
        ({"configurations": ["a", "b lrr=1"]}, "b: no setting is called 'lrr'"),
        ({"configurations": ["a", "b seed=1"]}, "b: cannot set seed"),
        ({"configurations": ["a", "b widths=8,16"]}, "b: widths .* grows"),
        ({"configurations": ["a", "b drop_rate=0.1"]}, "b: drop_rate has no effect"),
        ({"configurations": ["a", "b lr=1"], "vary": "lr=1,2"}, "also set"),
        ({"configurations": ["a", "b lr=1"], "plan": "baseline"}, "makes its own"),
        ({"configurations": ["a lr=2", "b lr=1"], "lr": 3}, "every configuration sets its own"),
        ({"tune": "lr=1"}, "LOW..HIGH"),
        ({"tune": "lr=1..0.1"}, "LOW..HIGH"),
        ({"tune": "dropout=0..1"}, "dropout must be"),
        ({"tune": "activation=1..2"}, "cannot take activation"),
        ({"tune": "lr=0.1..1", "lr": 1}, "also set"),
        ({"tune": "drop_rate=0..0.5"}, "sets or ignores"),
        ({"sedes": 2}, "did you mean seed"),
    ],
)
def test_a_bad_plan_is_refused(options, says):
    with pytest.raises(InputError, match=says):
        layout(**options)


def test_named_configurations_are_compared_at_each_varied_value():
    typed = layout(
        configurations=["a", '"my idea" Activation = tanh  deskew widths=64, 32'],
        vary="dropout=0,0.2",
    )
    named = {"a": {}, "my idea": {"activation": "tanh", "deskew": True, "widths": [64, 32]}}
    assert typed == layout(configurations=named, vary={"dropout": [0, 0.2]})
    assert [each.label for each in typed.configurations][2:] == [
        "a dropout=0.2",
        "my idea dropout=0.2",
    ]
    assert typed.comparisons == [(1, 0), (3, 2)]


def test_optimisers_are_tuned_unless_a_rate_is_given():
    def tuned(**options):
        return [each.tuned for each in layout(**options).configurations]

    assert tuned(vary="optimizer=sgd,adam") == [("lr",), ("lr",)]
    assert tuned(vary="optimizer=sgd,adam", lr=0.01) == [(), ()]
    assert tuned(configurations=["a lr=0.1", "b optimizer=adam"]) == [(), ("lr",)]
    assert tuned(vary="dropout=0,0.1") == [(), ()]


def test_configurations_and_tuning_in_a_file_and_in_the_printed_command(tmp_path):
    (tmp_path / "s.toml").write_text(
        'seeds = "auto"\nmargin = 0.5\n[tune]\nlr = [1e-4, 1]\n[configurations.plain]\n'
        '[configurations."my own"]\nmodel = "my code/net.py:make"\nlabel-smoothing = 0.1\n'
    )
    design = parse_design(with_study_file(tmp_path / "s.toml", {}))
    assert design.configurations["my own"]["model"] == f"{tmp_path}/my code/net.py:make"
    words = shlex.split(design.command())
    given = {
        name: [words[at + 1] for at, word in enumerate(words) if word == flag]
        for name, flag in (("configurations", "--config"), ("tune", "--tune"))
    }
    assert parse_design(given | {"seeds": "auto", "margin": 0.5}) == design


def test_a_file_and_the_printed_command_repeat_the_study(command, tmp_path):
    path = tmp_path / "study.toml"
    path.write_text(
        'preset = "tiny"\norder = [4, 1]\nSeeds = 5\n[vary]\nbatch-size = [32, 64]\n', "utf-8-sig"
    )
    first = command("study", path, "--seeds", 1, "--residual", "--json", *QUICK_FLAGS).json
    again = command(*shlex.split(first["command"])[1:], "--json").json
    assert len(first["runs"]) == 6
    assert [(run["id"], run["reused"]) for run in again["runs"]] == [
        (run["id"], True) for run in first["runs"]
    ]


@pytest.mark.parametrize(
    ("content", "says"),
    [(b"preset = small", "line 1"), (b"\xff\xfe", "UTF-8"), (b"", "no settings")],
)
def test_a_bad_file_is_named(tmp_path, content, says):
    (tmp_path / "bad.toml").write_bytes(content)
    with pytest.raises(InputError, match=f"bad.toml.*{says}"):
        digitlab.study(tmp_path / "bad.toml")


def test_options_join_a_file_setting_by_setting(tmp_path):
    path = tmp_path / "study.toml"
    path.write_text("epochs = 2\n[vary]\nlr = [0.1, 0.2]\ndropout = [0, 0.5]")
    design = parse_design(with_study_file(path, {"lr": 0.3, "vary": ["epochs=1,3"]}))
    assert (design.settings, design.vary) == ({"lr": 0.3}, {"dropout": [0, 0.5], "epochs": [1, 3]})
