"""Each data set's folders, file names and lists, filled with generated people."""

from collections import Counter
from collections.abc import Callable

from reidkit.workbench.synthetic.cameras import Camera, Framing, View
from reidkit.workbench.synthetic.people import invent_person
from reidkit.workbench.synthetic.tree import NOBODY, Tree


def sysu(tree: Tree) -> None:
    """Cameras 2 and 3 share a room. Two people in five never go indoors, and a few miss camera 4."""
    cast = tree.cast(train=120, test=30)
    lists = {part: [person for person in cast if cast[person] == part] for part in ("train", "test")}
    for part, people in lists.items():
        for index, person in enumerate(people):
            indoors = index % 5 < 3
            for number in range(1 if indoors else 3, 7):
                if number == 4 and index % 5 == 2:
                    continue
                infrared = number in (3, 6)
                place = f"sysu/{2 if number == 3 else number}"
                camera = Camera(place, "near-infrared" if infrared else "visible", indoors=number <= 3)
                frames = 11 if part == "test" and not infrared else 2 if tree.small else 6 if infrared else 4
                for frame in range(1, frames + 1):
                    tree.shoot(f"cam{number}/{person:04d}/{frame:04d}.jpg", part, person, camera)
    quarter = len(lists["train"]) // 4
    lists |= {"train": lists["train"][:-quarter], "val": lists["train"][-quarter:], "available": list(cast)}
    for part, people in lists.items():
        tree.write(f"exp/{part}_id.txt", [",".join(map(str, people))])


def regdb(tree: Tree) -> None:
    """The two modalities share frame numbers but not poses or backgrounds, which would give the answer away."""
    splits = {split: tree.cast(train=110, test=50, seed=split) for split in range(1, 11)}
    views: tuple[View, ...] = ("front", "back")
    for folder, camera in (("Visible", Camera("regdb")), ("Thermal", Camera("regdb", "thermal"))):
        paths: dict[int, list[str]] = {person: [] for person in splits[1]}
        for person, part in splits[1].items():
            sex = "female" if invent_person(tree.name, person).female else "male"
            for shot in range(4 if tree.small else 10):
                view = views[shot % 2]
                name = f"{sex}_{view}_{folder[0].lower()}_{30 * person + 2 * shot:05d}_{person}.bmp"
                paths[person].append(tree.shoot(f"{folder}/{person}/{name}", part, person, camera, view=view))
        for split, cast in splits.items():
            for part in ("train", "test"):
                chosen = (paths[person] for person in cast if cast[person] == part)
                tree.write_labelled(f"idx/{part}_{folder.lower()}_{split}.txt", chosen)


def llcm(tree: Tree) -> None:
    """Test people are numbered by multiples of three, from 0. Camera 3 has no infrared."""
    parts = Counter(tree.cast(train=110, test=50).values())
    people = {
        "train": [3 * (index // 2) + index % 2 + 1 for index in range(parts["train"])],
        "test": [3 * index for index in range(parts["test"])],
    }
    for part, numbers in people.items():
        for kind in ("vis", "nir"):
            tree.write_labelled(f"idx/{part}_{kind}.txt", [_llcm_person(tree, part, n, kind) for n in numbers])
    tree.write("idx/test_id.txt", [",".join(f"{person:04d}" for person in people["test"])], end="")


def _llcm_person(tree: Tree, part: str, person: int, kind: str) -> list[str]:
    paths = []
    for number in tree.cameras_passed(person, range(1, 10), 3):
        if (number, kind) == (3, "nir"):
            continue
        camera = Camera(f"llcm/{number}", "visible" if kind == "vis" else "near-infrared", night=True)
        for shot in range(2 if tree.small else 4):
            name = f"{person:04d}/{person:04d}_c{number:02d}_s{200000 + person}_f{1000 + 15 * shot}_{kind}.jpg"
            paths.append(tree.shoot(f"{kind}/{name}", part, person, camera))
            if part == "test":
                copy = tree.root / f"test_{kind}/cam{number}/{name}"
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes((tree.root / paths[-1]).read_bytes())
    return paths


def market(tree: Tree) -> None:
    """The gallery also holds distractors (0000), who are strangers, and junk (-1), which are bad boxes."""
    cast = tree.cast(train=120, test=70)
    for person, part in cast.items():
        for number in tree.cameras_passed(person, range(1, 7), 3):
            for shot, folder in enumerate(_folders(tree, part)):
                name = f"{person:04d}_c{number}s1_{200 * person + 25 * shot:06d}_{int(folder != 'query'):02d}.jpg"
                tree.shoot(f"{folder}/{name}", part, person, tree.camera(number))
    extras: tuple[tuple[str, Framing], ...] = (("0000", "whole"), ("-1", "missed"))
    for index in range(6 if tree.small else 100):
        for prefix, framing in extras:
            number = index % 6 + 1
            path = f"bounding_box_test/{prefix}_c{number}s1_{25 * index:06d}_01.jpg"
            tree.shoot(path, "test", len(cast) + 1 + index, tree.camera(number), framing, label=NOBODY)


def occluded_duke(tree: Tree) -> None:
    """Every query is occluded, and so is one in seven of the other pictures."""
    lists: dict[str, list[str]] = {"bounding_box_train": [], "query": [], "bounding_box_test": []}
    for person, part in tree.cast(train=120, test=70).items():
        for number in tree.cameras_passed(person, range(1, 9), 3):
            for shot, folder in enumerate(_folders(tree, part)):
                name = f"{person:04d}_c{number}_f{1000 * person + 120 * shot:07d}.jpg"
                occluded = folder == "query" or len(lists[folder]) % 7 == 3 * (number % 2)
                tree.shoot(f"{folder}/{name}", part, person, tree.camera(number), "occluded" if occluded else "whole")
                lists[folder].append(name)
    for title, names in zip(("train", "query", "gallery"), lists.values(), strict=True):
        tree.write(f"{title}.list", sorted(names))


def _folders(tree: Tree, part: str) -> list[str]:
    """Where one person's pictures from one camera go, in Market-1501's layout."""
    if part == "train":
        return ["bounding_box_train"] * (2 if tree.small else 6)
    return ["query"] + ["bounding_box_test"] * (2 if tree.small else 4)


def occluded_reid(tree: Tree) -> None:
    for person in tree.cast(train=0, test=100):
        for shot in range(1, 6):
            name = f"{person:03d}/{person:03d}_{shot:02d}.tif"
            tree.shoot(f"occluded_body_images/{name}", "test", person, tree.camera(shot), "occluded")
            tree.shoot(f"whole_body_images/{name}", "test", person, tree.camera(5 + shot))


def partial_reid(tree: Tree) -> None:
    for person in tree.cast(train=0, test=60):
        for shot in range(1, 6):
            name, camera = f"{person:03d}_{shot:03d}.jpg", tree.camera(shot)
            occluded = tree.shoot(f"occluded_body_images/{name}", "test", person, camera, "occluded")
            tree.shoot(f"partial_body_images/{name}", "unused", person, camera, "partial", moment=occluded)
            tree.shoot(f"whole_body_images/{name}", "test", person, tree.camera(5 + shot))


def partial_ilids(tree: Tree) -> None:
    people = tree.cast(train=0, test=119)
    folders: dict[str, Framing] = {"Probe": "partial", "Gallery": "whole"}
    for folder, framing in folders.items():
        camera = Camera(f"partial-ilids/{folder}", indoors=True)
        tree.write(f"{folder}.txt", [tree.shoot(f"{folder}/{n}.jpg", "test", n, camera, framing) for n in people])


WRITERS: dict[str, Callable[[Tree], None]] = {
    "sysu": sysu,
    "regdb": regdb,
    "llcm": llcm,
    "market": market,
    "occluded-duke": occluded_duke,
    "occluded-reid": occluded_reid,
    "partial-reid": partial_reid,
    "partial-ilids": partial_ilids,
}
