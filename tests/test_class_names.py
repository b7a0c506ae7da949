import numpy as np
import pytest
from datafiles import digits

from digitlab.data import own
from digitlab.errors import InputError

IMAGES, LABELS = digits()
ANIMALS = ("cat", "dog", "sea lion")
WORDS = np.array(ANIMALS)[LABELS % 3]


def names_given(class_names, labels=LABELS % 3):
    """The name that each of the three kinds of image ends up with."""
    data = own.load((IMAGES, labels), (IMAGES, labels), class_names=class_names)
    firsts = np.unique(LABELS % 3, return_index=True)[1]
    return tuple(data.info.class_names[number] for number in data.pool.labels[firsts])


@pytest.mark.parametrize(
    "text",
    [
        "cat\ndog\nsea lion",
        "\ufeffcat\r\n\r\ndog \r\nsea lion\r\n",
        "name\ncat\ndog\nsea lion\n",
        "Our animals\n\nClass names\ncat\ndog\nsea lion\n",
        "cat, dog, sea lion\n",
        "cat;dog;sea lion\n",
        '"cat",\n"dog",\n"sea lion",\n',
        "label,name\n2,sea lion\n0,cat\n1,dog\n",
        "0 cat\n1 dog\n2 sea lion\n3 absent\n",
        "code;name;label\nU1;cat;0.0\nU2;dog;1.0\nU3;sea lion;2.0\n",
        ",label,name\n0,2,sea lion\n1,0,cat\n2,1,dog\n",
        "label,count,description\n0,100,cat\n1,101,dog\n2,102,sea lion\n",
        ",cat\n,dog\n,sea lion\n",
        "0: cat\n1: dog\n2: sea lion\n",
    ],
)
def test_a_file_of_names_as_people_type_it(tmp_path, text):
    (tmp_path / "names.txt").write_bytes(text.encode())
    assert names_given(tmp_path / "names.txt") == ANIMALS


@pytest.mark.parametrize(
    ("name", "text", "names"),
    [
        ("a.json", '["cat", "dog", "sea lion"]', ANIMALS),
        ("a.json", '{"2": "sea lion", "0": "cat",\n"1": "dog"}', ANIMALS),
        ("a.json", '{"sea lion": 2, "cat": 0, "dog": 1}', ANIMALS),
        ("emnist-balanced-mapping.txt", "0 48\n1 65\n2 97\n", ("0", "A", "a")),
    ],
)
def test_a_file_of_names_as_programs_write_it(tmp_path, name, text, names):
    (tmp_path / name).write_text(text)
    assert names_given(tmp_path / name) == names


@pytest.mark.parametrize("text", ["Tiere\ncat\ndog\nsea lion", "name\ncat\ndog", "cat\ncat\ndog"])
@pytest.mark.parametrize("first", [0, 1])
def test_a_file_that_could_shift_the_names_is_refused(tmp_path, text, first):
    (tmp_path / "names.txt").write_text(text)
    with pytest.raises(InputError, match="class_names"):
        names_given(tmp_path / "names.txt", first + LABELS % 3)


def test_labels_that_are_words_keep_their_meaning():
    assert names_given("sea lion,dog,cat", WORDS) == ANIMALS
    assert names_given("Dog,Sea lion,Cat", WORDS) == ("Cat", "Dog", "Sea lion")
    assert names_given("dog=Hund,cat=Katze,sea lion=Robbe", WORDS) == ("Katze", "Hund", "Robbe")
    for names in ("Hund,Katze,Robbe", "dog,kitten,seal"):
        with pytest.raises(InputError, match="pairs such as cat="):
            names_given(names, WORDS)


def test_names_by_label_and_for_absent_classes():
    assert names_given({5: "b", 1: "a", 9: "c"}, 1 + 4 * (LABELS % 3)) == ("a", "b", "c")
    assert names_given("a,-,b,+,c", 2 * (LABELS % 3)) == ("a", "b", "c")
    assert names_given("0,10,2", np.array([0, 2, 10])[LABELS % 3]) == ("0", "2", "10")


def test_labels_that_look_alike_are_one_class():
    spellings = np.array(["sea lion", "sea\u00a0lion ", "caf\u00e9", "cafe\u0301"])
    assert own.load((IMAGES, spellings[LABELS % 4])).info.class_names == ("café", "sea lion")
