import re
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from reidkit.errors import ReidkitError
from reidkit.workbench.data import check, load_data
from reidkit.workbench.data.own_rows import number
from reidkit.workbench.scoring import score, score_protocol, trials_of

PEOPLE = {"007": "train", "12": "train", "Zoë": "train", "Li": "train", "王芳": "test", "bob": "test"}
SENSORS = {"door": "visible", "yard": "visible", "night": "infrared"}
HEADER = "path,person,camera,modality,split\n"
LINES = [
    f"my crops/{who}-{camera}.png,{who},{camera},{modality},{split}\n"
    for who, split in PEOPLE.items()
    for camera, modality in SENSORS.items()
]
CLEAN = HEADER + "".join(LINES)


@pytest.fixture
def saved(tmp_path):
    (tmp_path / "my crops").mkdir()
    for index, line in enumerate(LINES):
        Image.new("L", (2, 4), index).save(tmp_path / line.split(",")[0])

    def save(text, name="My Cameras.csv", encoding="utf-8"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, encoding=encoding, newline="")
        return tmp_path / name

    return save


def without_split(text):
    return re.sub(r",(split|train|test)\n", "\n", text)


def test_a_clean_file(saved):
    data = load_data(saved(CLEAN))
    assert set(data.train.person) == {7, 12, number("Zoë"), number("Li")}
    assert set(data.test.paths[trials_of(data, "standard").queries]) == {
        "my crops/王芳-night.png",
        "my crops/bob-night.png",
    }
    assert (len(data.train), data.train.infrared.sum(), len(data.test)) == (12, 4, 6)
    assert re.fullmatch("my-cameras-[0-9a-f]{6}", data.label)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Our cameras,,,,\n\n" + CLEAN.replace("\n", ",,\n,,,,\n\n"),
        HEADER.upper() + "".join(reversed(LINES)).replace("infrared", "Thermal").replace("visible", "RGB"),
        CLEAN.replace("my crops/", ".\\my crops\\"),
        CLEAN.replace(",007,", ",7,").replace(",12,", ",12.0,"),
        re.sub(r"([^,\n]+)", r'"\1"', CLEAN),
        "notes," + HEADER + "".join(f'"tall, thin,\nin a ""hat""",{line}' for line in LINES),
        CLEAN.replace(HEADER, "img_path,PID,camid,modality,subset\n"),
        CLEAN.replace(HEADER, "File Name,Person ID,cam,modality,what for\n"),
        HEADER + "".join(LINES[:5]) + HEADER + "".join(LINES[5:]),
    ],
    ids=lambda text: ascii(text[:24]),
)
def test_files_as_spreadsheets_save_them_equal_the_clean_one(saved, essence, text):
    assert essence(load_data(saved(text))) == essence(load_data(saved(CLEAN)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "needs a header row"),
        (HEADER, "no rows"),
        (CLEAN.replace("person", "id"), "lacks person"),
        (CLEAN.replace("split", "person"), "two columns that mean 'person'"),
        (CLEAN.replace("split", "splt"), "Did you mean 'split'"),
        (CLEAN.replace("split", "set").replace(",test", ",val"), "The column 'set' seems to say what each row is"),
        (CLEAN.replace("train", "1").replace("test", "0").replace("split", "isTrain"), "The column 'isTrain'"),
        (CLEAN.replace("train", "1").replace("test", "2").replace("split", "fold"), "The column 'fold'"),
        (CLEAN.replace("\n", ",0\n").replace("split,0", "split,is_query"), "The column 'is_query'"),
        (CLEAN.replace("test\n", "test,gallery\n").replace("split", "split,role"), "The column 'role'"),
        (CLEAN.replace("person", "pid,identity"), "two columns that mean 'person'"),
        (CLEAN.replace("infrared", "infared"), "Line 4: Unknown modality 'infared'. Did you mean 'infrared'"),
        (CLEAN.replace(",test", ",val"), "Line 14: Unknown split 'val'"),
        (CLEAN.replace(",12,door", ",,door"), "Line 5: no person"),
        (CLEAN.replace(",12,", ",-1,"), "Line 5: person '-1' looks like a missing label"),
        (CLEAN.replace(",12,", ",1.2E+11,"), "Line 5: person '1.2E+11' was rounded"),
        (CLEAN.replace(",yard,", ",#REF!,"), "Line 3: camera '#REF!' looks like a missing label"),
        (CLEAN.replace(",12,", ",7,"), "Lines 2, 5: are '007' and '7' one person?"),
        (CLEAN.replace(",bob,yard", ",Bob,yard"), "Lines 17, 18: are 'Bob' and 'bob' one person?"),
        (CLEAN.replace(",Li,", ",Li, Wei,"), "Line 11: 6 cells under 5 headings"),
        (CLEAN.replace("my crops/12-d", '"my crops/12-d'), "Line 5: a quote opens here"),
        (CLEAN.replace("12-yard", "12-gone"), "12-gone.png is missing"),
        (CLEAN + LINES[0], "Lines 2, 20: my crops/007-door.png is listed more than once"),
        (CLEAN.replace("train", "test", 1), "Lines 2, 3: person '007' is in both training and testing"),
        (CLEAN.replace("test", "query", 1), "use either test, or query and gallery"),
        (CLEAN.replace(LINES[2], ""), "Lines 2, 3: training person '007' has no infrared image"),
        (CLEAN.replace("test", "train", 3), "Testing needs queries and at least 2 people"),
        (re.sub(",(door|yard|night),", ",1,", CLEAN), "2 of 2 queries would be dropped"),
        (re.sub(",(door|yard|night),", ",1,", CLEAN), "One camera is named for everything"),
    ],
    ids=lambda text: ascii(text[:24]),
)
def test_problems_are_named_before_training(saved, text, message):
    with pytest.raises(ReidkitError, match=re.escape(message)):
        load_data(saved(text))
    assert any(message in problem for problem in check(saved(text)).problems)


@pytest.mark.parametrize(
    ("name", "encoding", "separator"),
    [("a.csv", "cp1252", ";"), ("a.txt", "utf-16", "\t"), ("a.TSV", "utf-8", "\t"), ("a.csv", "utf-16-be", ",")],
)
def test_each_of_excel_s_formats_equals_the_clean_file(saved, essence, name, encoding, separator):
    text = re.sub(".*王芳.*\n", "", CLEAN).replace("train", "test")
    mark = "\ufeff" * encoding.endswith("be")
    other = load_data(saved(mark + text.replace(",", separator).replace("\n", "\r\n"), name, encoding))
    assert essence(other) == essence(load_data(saved(text)))


def test_an_oversized_file_is_refused(saved, monkeypatch):
    monkeypatch.setattr("reidkit.workbench.data.spreadsheet.MAX_MEGABYTES", 0)
    assert "larger than" in check(saved(CLEAN)).problems[0]


def test_one_picture_on_both_sides_is_named(saved, tmp_path):
    shutil.copy(tmp_path / "my crops/007-door.png", tmp_path / "my crops/bob-door.png")
    assert check(saved(CLEAN)).problems == [
        "Lines 2, 17: one image, or a near copy of it, is in both training and testing. Delete a copy."
    ]


def test_a_query_s_copy_is_refused_only_where_it_would_be_a_true_match(saved, tmp_path):
    Image.open(tmp_path / "my crops/bob-night.png").convert("RGB").save(tmp_path / "copy.bmp")
    assert check(saved(CLEAN + "copy.bmp,bob,door,visible,test")).problems == [
        "Lines 19, 20: one image, or a near copy of it, is both a query and its own true match. Delete a copy."
    ]
    same_camera = check(saved(CLEAN + "copy.bmp,bob,night,visible,test"))
    assert same_camera.problems == same_camera.notes == []
    with pytest.warns(UserWarning, match="Lines 19, 20: one image is filed under several people"):
        load_data(saved(CLEAN + "copy.bmp,王芳,door,visible,test"))


def test_a_few_dropped_queries_are_announced_with_the_scorer_s_count(saved):
    with pytest.warns(UserWarning, match="Line 17: 1 of 2 queries would be dropped .* 1 whose person is not in the"):
        data = load_data(saved(CLEAN.replace(LINES[15] + LINES[16], "")))
    assert trials_of(data, "standard").dropped() == 1


def test_a_camera_named_only_once_is_queried(saved):
    notes = check(saved(CLEAN.replace(",yard,", ",yrad,", 1))).notes
    assert notes == ["Line 3: no other image has camera yrad. Is it mistyped?"]


def test_queries_can_be_chosen_and_default_to_one_for_each_camera_in_one_modality(saved):
    chosen = load_data(saved(CLEAN.replace("door,visible,test", "door,visible,query").replace("test", "gallery"))).test
    assert set(chosen.paths[chosen.is_query]) == {"my crops/王芳-door.png", "my crops/bob-door.png"}
    with pytest.warns(UserWarning, match="2 of 4 queries"):
        single = load_data(saved(CLEAN.replace("night,infrared", "yard,visible"))).test
    assert {path[-8:-4] for path in single.paths[single.is_query]} == {"door", "ight"}


def test_without_a_split_column_people_are_kept_apart_whatever_the_row_order(saved, essence):
    data = load_data(saved(without_split(CLEAN)))
    assert (len(data.train.people), len(data.test.people)) == (4, 2)
    assert not np.intersect1d(data.train.person, data.test.person).size
    assert essence(load_data(saved(without_split(HEADER + "".join(reversed(LINES)))))) == essence(data)


def test_a_trained_person_is_recognised_in_an_edited_renamed_and_moved_file(saved, tmp_path):
    before = load_data(saved(CLEAN))
    edited = HEADER + "".join(line.replace("train", "test") if "Li" in line else line for line in LINES[3:])
    after = load_data(saved(edited.replace(",Li,", ",LI,"), "elsewhere/v2.csv"), tmp_path)
    assert after.population == before.population
    assert set(after.test.paths[np.isin(after.test.person, before.train.person)]) == {
        f"my crops/Li-{camera}.png" for camera in SENSORS
    }


def test_labels_tell_files_of_one_name_apart_and_never_pass_for_a_benchmark(saved, tmp_path):
    first = load_data(saved(CLEAN, "sysu.csv"))
    second = load_data(saved((HEADER + "".join(LINES[3:])).replace("my crops", f"{tmp_path}/my crops"), "b/sysu.csv"))
    assert len({first.label, second.label, "sysu"}) == 3
    assert first.name == "custom"


def test_either_modality_can_query_the_other(saved):
    data = load_data(saved(CLEAN))
    assert data.protocols == ("standard", "visible-to-infrared")
    standard, reverse, forward = (trials_of(data, name) for name in (*data.protocols, "infrared-to-visible"))
    assert standard.queries.tolist() == forward.queries.tolist() == reverse.galleries[0].tolist()
    assert (len(reverse.queries), data.test.infrared[reverse.queries].any()) == (4, False)
    by_day = load_data(saved(CLEAN.replace("visible,test", "visible,query").replace("test", "gallery")))
    assert by_day.protocols == ("standard", "infrared-to-visible")
    mixed = CLEAN.replace("door,visible,test", "door,visible,query").replace("test", "gallery")
    assert load_data(saved(mixed)).protocols == ("standard",)


def test_a_set_may_be_all_for_training(saved):
    data = load_data(saved(CLEAN.replace("test", "train")))
    assert (len(data.train), len(data.test), len(data.held_out().test.people)) == (18, 0, 2)
    with pytest.raises(ReidkitError, match="has no test images"):
        trials_of(data)


@pytest.mark.parametrize("protocol", [None, "visible-to-infrared"])
def test_anyone_s_features_are_scored_by_their_paths(saved, tmp_path, protocol):
    data = load_data(file := saved(CLEAN))
    features, paths = np.random.default_rng(1).normal(size=(6, 3)), data.test.paths
    expected = score_protocol(features, data.test, trials_of(data, protocol))
    for spelt in (paths, [tmp_path / path for path in paths], [f"D:\\x\\{path.upper()}" for path in paths]):
        for dataset in (file, str(file), data):
            found = score(features[::-1], spelt[::-1], dataset, protocol)
            assert found == expected | {"data": data.label, "complete": True, "note": ""}
    assert "5 of its 6 test images" in score(features[1:], paths[1:], data, protocol)["note"]
    wrong = {data.train.paths[0]: "is for training", paths[1]: "each image once", f"other/{paths[0][9:]}": "names none"}
    for path, message in wrong.items():
        with pytest.raises(ReidkitError, match=message):
            score(features, [path, *paths[1:]], data, protocol)


@given(st.lists(st.from_regex(r"[a-z]\w{0,8}|[1-9][0-9]{0,20}", fullmatch=True), unique_by=str.casefold))
def test_different_people_get_different_numbers_that_survive_json(names):
    numbers = set(map(number, names))
    assert len(numbers) == len(names)
    assert all(0 <= value < 2**53 for value in numbers)


def test_identities_and_cameras_keep_the_names_that_the_user_wrote(saved, smoke_sysu):
    train = load_data(saved(CLEAN)).train[::-1]
    assert {train.person_name(person) for person in train.person} == {"007", "12", "Zoë", "Li"}
    assert {train.camera_name(camera) for camera in train.camera} == set(SENSORS)
    assert smoke_sysu.test.camera_name(smoke_sysu.test.camera.max()) == "6"


def test_other_columns_are_ignored_where_the_split_is_given(saved, essence):
    text = CLEAN.replace("\n", ",train,3,latest\n").replace("split,train,3,latest", "split,old split,pid,note")
    assert essence(load_data(saved(text))) == essence(load_data(saved(CLEAN)))


@pytest.fixture
def folder_of(saved, tmp_path):
    """Lays the clean file's images out in folders."""

    def arrange(layout):
        for line in LINES:
            path, person, camera, modality, split = line.strip().split(",")
            copy = tmp_path / "site" / layout.format(person=person, camera=camera, modality=modality, split=split)
            copy.mkdir(parents=True, exist_ok=True)
            shutil.copy(tmp_path / path, copy)
        return tmp_path / "site"

    return arrange


@pytest.mark.parametrize("layout", ["{camera}/{person}", "{person}/{camera}", "{split}/{camera}/{person}"])
def test_a_folder_of_identities_equals_its_csv_file(saved, folder_of, essence, layout):
    data = load_data(folder_of(layout), visible=["door", "Yard"], infrared="night")
    assert essence(data) == essence(load_data(saved(CLEAN if "split" in layout else without_split(CLEAN))))
    assert {data.test.camera_name(camera) for camera in data.test.camera} == set(SENSORS)
    assert re.fullmatch("site-[0-9a-f]{6}", data.label)


def test_folders_that_are_named_after_a_modality_need_no_arguments(folder_of):
    data = load_data(str(folder_of("{modality}/{person}")))
    assert (len(data.train), data.train.infrared.sum(), len(data.test)) == (12, 4, 6)


@pytest.mark.parametrize(
    ("layout", "names", "message"),
    [
        ("{camera}/{person}", {}, "but found door/007/007-door.png. Name the cameras' folders"),
        ("{camera}/{person}", {"visible": "door", "infrared": "night"}, "but found yard/007"),
        ("{modality}/{camera}/{person}", {}, "but found infrared/night/007"),
        ("{camera}/{person}", {"visible": "door", "infrared": "door"}, "both visible and infrared"),
        ("{person}", {}, "Name the cameras' folders"),
    ],
)
def test_a_folder_is_never_guessed_at(folder_of, layout, names, message):
    with pytest.raises(ReidkitError, match=message):
        load_data(folder_of(layout), **names)


def test_a_folder_s_problems_are_given_by_path(folder_of, saved):
    site = folder_of("{split}/{modality}/{person}")
    shutil.copy(site / "train/visible/Li/Li-door.png", site / "test/visible/bob/copy.png")
    assert check(site).problems[0].startswith("test/visible/bob/copy.png, train/visible/Li/Li-door.png: one image")
    (site / "test/visible").rename(site / "visible")
    assert "is in no split's folder" in check(site).problems[-1]
    with pytest.raises(ReidkitError, match="Only a folder of identities"):
        load_data(saved(CLEAN), visible="door")
