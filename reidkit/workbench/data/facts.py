"""The facts about each data set: how to obtain it, its terms, its layout, its protocols and its published counts."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from reidkit.errors import unknown
from reidkit.workbench.data import readers
from reidkit.workbench.data.images import Splits

STANDARD = "standard"
DIRECTIONS = ("visible-to-infrared", "infrared-to-visible")
CUSTOM = "custom"  # the name of every own set, and of the rules by which those and held-out people are scored


@dataclass(frozen=True)
class Benchmark:
    """What is published about one data set."""

    title: str
    source: str
    terms: str
    layout: str  # in words, for messages
    marks: tuple[str, ...]  # the root has an entry matching each pattern; loose, so that a damaged copy is still found
    folder_name: str  # a pattern for what people call the root, which tells apart sets of one layout
    read: Callable[[str, Path], Splits]
    cameras: int  # numbered from 1; 0 where the set has none
    counts: dict[str, int]  # as published, under the names that `findings.count` gives them
    protocols: tuple[str, ...] = (STANDARD,)
    searched: dict[str, int] = field(default_factory=dict)  # by protocol, where galleries draw on fewer images
    everyone: tuple[int, ...] = ()  # people in training and testing together, where no folder tells the two apart
    not_people: tuple[int, ...] = ()  # the person numbers of junk and strangers
    has_no_leaks: bool = False  # known only of a set whose images have been examined

    def sizes(self, protocol: str) -> tuple[int, int, int]:
        """Returns a protocol's numbers of queries, of identities among them, and of images that a gallery may hold."""
        if "queries" in self.counts:
            names = "queries", "query people", "gallery images"
        elif protocol == "visible-to-infrared":
            names = "test visible images", "test people", "test infrared images"
        else:
            names = "test infrared images", "test people", "test visible images"
        queries, people, gallery = map(self.counts.__getitem__, names)
        return queries, people, self.searched.get(protocol, gallery)

    def is_root(self, names: Collection[str]) -> bool:
        """Says whether a folder whose entries have these lower-case names has this set's layout."""
        return all(any(re.fullmatch(mark, name) for name in names) for mark in self.marks)

    def is_called(self, root: Path) -> bool:
        """Says whether the folder is named after this set."""
        return bool(re.search(self.folder_name, root.name.lower()))


def _two_modalities(train: tuple[int, ...], test: tuple[int, ...]) -> dict[str, int]:
    """Names the counts of identities, visible images and infrared images in each half of a set."""
    kinds = ("people", "visible images", "infrared images")
    names = [f"{half} {kind}" for half in ("training", "test") for kind in kinds]
    return dict(zip(names, train + test, strict=True))


def _searched(people: int, queries: int, gallery: int) -> dict[str, int]:
    """Names the counts of a test set that has fixed queries."""
    return {"query people": people, "queries": queries, "gallery images": gallery}


_AGREEMENT = "Research only. No redistribution, modification or commercial use. Cite the authors' paper."
_MARKET_LAYOUT = "bounding_box_train, query and bounding_box_test"
_OCCLUDED_REPOSITORY = "github.com/tinajia2012/ICME2018_Occluded-Person-Reidentification_datasets"
_WARD = Benchmark(
    title="WARD",
    source="reidkit downloads it on first use from its authors' repository, github.com/iN1k1/CVPR2012.",
    terms="BSD-3-Clause, the licence of that repository. Cite Martinel and Micheloni, CVPR Workshops 2012.",
    layout="images with twelve-digit names, such as 000100010001.png",
    marks=(r"\d{12}(\.\w+)+",),
    folder_name="^ward",
    read=readers.read_ward,
    cameras=3,
    counts={"training people": 35, "training images": 2391, **_searched(35, 787, 1608)},
    everyone=(70,),
    has_no_leaks=True,
)

SETS = {
    "sysu": Benchmark(
        title="SYSU-MM01",
        source="Sign the agreement at github.com/wuancong/SYSU-MM01 and e-mail it to the authors. "
        "Only SYSU-MM01.zip is needed.",
        terms=_AGREEMENT,
        layout="cam1 to cam6 and exp",
        marks=("exp", "cam[1-6]"),
        folder_name="sysu",
        read=readers.read_sysu,
        cameras=6,
        counts=_two_modalities(train=(395, 22258, 11909), test=(96, 6775, 3803)),
        protocols=("all-single", "all-multi", "indoor-single", "indoor-multi"),
        searched={"indoor-single": 2939, "indoor-multi": 2939},
        everyone=(491, 513),  # 22 people have folders and are in no list
    ),
    "regdb": Benchmark(
        title="RegDB",
        source="Send Dongguk University its copyright form for DBPerson-Recog-DB1 (dm.dongguk.edu/link.html). "
        "The copy must have the idx lists of the ten splits.",
        terms="Those of the copyright form.",
        layout="Visible, Thermal and idx",
        marks=("idx", "visible|thermal"),
        folder_name="regdb",
        read=readers.read_regdb,
        cameras=0,
        counts=_two_modalities(train=(206, 2060, 2060), test=(206, 2060, 2060)),
        protocols=DIRECTIONS,
        everyone=(412,),
    ),
    "llcm": Benchmark(
        title="LLCM",
        source="Sign the agreement at github.com/ZYK100/LLCM and e-mail it to the authors.",
        terms=_AGREEMENT,
        layout="vis, nir, test_vis, test_nir and idx",
        marks=("idx", "(test_)?(vis|nir)"),
        folder_name="llcm",
        read=readers.read_llcm,
        cameras=9,
        counts=_two_modalities(train=(713, 16946, 13975), test=(351, 8680, 7166)),
        protocols=DIRECTIONS,
        everyone=(1064,),
    ),
    "market": Benchmark(
        title="Market-1501",
        source="Download Market-1501-v15.09.15.zip from its authors' project page.",
        terms="Research only. No redistribution or commercial use.",
        layout=_MARKET_LAYOUT,
        marks=("bounding_box_(train|test)",),
        folder_name="market",
        read=readers.read_market,
        cameras=6,
        counts={"training people": 751, "training images": 12936, **_searched(750, 3368, 19732)},
        searched={STANDARD: 15913},
        not_people=(-1, 0),
    ),
    "occluded-duke": Benchmark(
        title="Occluded-DukeMTMC",
        source="There is no official download. The lists and script at github.com/lightas/Occluded-DukeMTMC-Dataset "
        "convert a copy of DukeMTMC-reID that you already hold.",
        terms="Duke University withdrew the recordings in 2019, as they departed from the approved ethics protocol. "
        "Ask your ethics board before using them.",
        layout=_MARKET_LAYOUT,
        marks=("bounding_box_(train|test)",),
        folder_name="occ.*duke",
        read=readers.read_market,
        cameras=8,
        counts={"training people": 702, "training images": 15618, **_searched(519, 2210, 17661)},
    ),
    "occluded-reid": Benchmark(
        title="Occluded-REID",
        source=f"Occluded_REID.zip is at {_OCCLUDED_REPOSITORY}, with an agreement to sign and e-mail.",
        terms="Academic and educational use only.",
        layout="occluded_body_images and whole_body_images, or query and gallery",
        marks=("(occluded|whole)_body_images|gallery",),
        folder_name="occluded.?reid$",
        read=readers.read_test_only,
        cameras=0,
        counts=_searched(200, 1000, 1000) | {"gallery people": 200},
    ),
    "partial-reid": Benchmark(
        title="Partial-REID",
        source=f"Sun Yat-sen University published Partial-REID_Dataset.rar; {_OCCLUDED_REPOSITORY} links to it.",
        terms="No licence is stated. The authors ask for a citation.",
        layout="occluded_body_images and whole_body_images",
        marks=("(occluded|whole)_body_images",),
        folder_name="partial.?reid",
        read=readers.read_test_only,
        cameras=0,
        counts=_searched(60, 300, 300) | {"gallery people": 60},
    ),
    "partial-ilids": Benchmark(
        title="Partial-iLIDS",
        source="It has no home of its own. One copy is in dataset.zip at "
        "github.com/lightas/ICCV19_Pose_Guided_Occluded_Person_ReID.",
        terms="Not known. It is cut from i-LIDS, so ask that set's owners.",
        layout="Probe and Gallery, or query and gallery",
        marks=("probe|gallery",),
        folder_name="ilids",
        read=readers.read_test_only,
        cameras=0,
        counts=_searched(119, 119, 119) | {"gallery people": 119},
    ),
    "ward": _WARD,
    "ward-ir": replace(
        _WARD, title="WARD with simulated infrared", counts=_two_modalities(train=(35, 1579, 812), test=(35, 1608, 787))
    ),
}
PROTOCOLS = {name: facts.protocols for name, facts in SETS.items()}
WARD_SETS = ("ward", "ward-ir")  # one set of photographs, read in two ways
# The name of each generated set, which is also its label and its population, and the set that it stands in for.
GENERATED = {f"generated-{name}": name for name in SETS if name not in WARD_SETS}
NAMES = (*SETS, *GENERATED)


def benchmark(name: str) -> Benchmark:
    """Returns the facts about the set `name`."""
    if name not in SETS:
        raise unknown("data set", name, SETS)
    return SETS[name]


def how_to_obtain(name: str) -> str:
    """Says where the real set comes from, what its terms are, and how to give reidkit a copy."""
    facts = benchmark(name)
    return (
        f"{facts.title}: {facts.source}\nTerms: {facts.terms}\n"
        f"To use your copy, unpack it and pass its folder (--data {name}=PATH), "
        f"or put {name} = 'PATH' under [data] in reidkit.toml."
    )
