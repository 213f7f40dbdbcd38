from pathlib import PureWindowsPath

import numpy as np
import pytest

from reidkit import ReidkitError
from reidkit.workbench.data.paths import is_image
from reidkit.workbench.data.readers import parse_paths

# set, path, (person, camera, infrared, is_query)
NAMES = [
    ("sysu", "cam2/0006/0001.jpg", (6, 2, False, False)),
    ("sysu", "cam3/0533/0020.jpg", (533, 3, True, False)),
    ("sysu", "cam6/0010/0002.jpg", (10, 6, True, False)),
    ("regdb", "Visible/285/male_back_v_05528_285.bmp", (285, 1, False, False)),
    ("regdb", "Thermal/1/female_front_t_00007_1.bmp", (1, 2, True, False)),
    ("llcm", "vis/0891/0891_c05_s181957_f20790_vis.jpg", (891, 5, False, False)),
    ("llcm", "test_nir/cam9/0000/0000_c09_s180000_f30_nir.jpg", (0, 9, True, False)),
    ("market", "query/0810_c4s4_037210_00.jpg", (810, 4, False, True)),
    ("market", "bounding_box_test/-1_c3s1_000401_03.jpg", (-1, 3, False, False)),
    ("market", "bounding_box_train/1488_c1s6_023021_00.jpg.jpg", (1488, 1, False, False)),
    ("market", "query/0810/0810_c4s4_037210_00.jpg", (810, 4, False, True)),
    ("market", "gallery/-1/-1_c3s1_000401_03.jpg", (-1, 3, False, False)),
    ("occluded-duke", "query/0002_c8_f0044158.jpg", (2, 8, False, True)),
    ("occluded-reid", "occluded_body_images/002/002_01.tif", (2, 2, False, True)),
    ("occluded-reid", "gallery/200_10.jpg", (200, 1, False, False)),
    ("partial-reid", "whole_body_images/060_005.jpg", (60, 1, False, False)),
    ("partial-reid", "partial_body_images/001_002.jpg", (1, 2, False, True)),
    ("partial-ilids", "Probe/119.jpg", (119, 2, False, True)),
    ("partial-ilids", "Gallery/7.jpg", (7, 1, False, False)),
    ("partial-ilids", "partial_iLIDS_Probe_nocrop/007.jpg", (7, 2, False, True)),
    ("partial-ilids", "query/12_1.jpg", (12, 2, False, True)),
    ("ward", "007000030012.png", (70, 3, False, True)),
    ("ward-ir", "007000030012.png", (70, 3, True, True)),
    ("ward-ir", "000100020001.jpg", (1, 2, False, False)),
]
MISLEADING = "/home/.cache/我的 data/query/cam1/0099/Thermal/3/Probe/bounding_box_train/"


@pytest.mark.parametrize(("name", "path", "labels"), NAMES)
def test_labels_come_from_the_end_of_the_path(name, path, labels):
    spellings = [path, path.upper(), f"./{path}.jpg", path.replace("/", "//"), path.encode(), MISLEADING + path]
    for spelling in [*spellings, path + "   ", PureWindowsPath("D:" + MISLEADING + path)]:
        images = parse_paths(name, [spelling])
        assert (images.person[0], images.camera[0], images.infrared[0], images.is_query[0]) == labels
        assert "\\" not in images.paths[0]


@pytest.mark.parametrize(
    ("name", "paths", "message"),
    [
        ("sysu", ["cam7/0006/0001.jpg"], "end like 'cam1/0006/0001.jpg'"),
        ("sysu", ["webcam1/0006/0001.jpg"], "webcam1"),
        ("sysu", ["cam1/0006/0001 (copy).jpg"], "copy"),
        ("regdb", ["Visible/1/Thumbs.db"], "Thumbs.db"),
        ("market", ["0810_c4s4_037210_00.jpg"], "end like 'query/"),
        ("market", ["query/gt_bbox/0810_c4s4_037210_00.jpg"], "gt_bbox"),
        ("market", ["query/0002_c8_f0044158.jpg"], "name of the data set"),
        ("sysu", ["a/cam1/0006/0001.jpg", "b\\CAM1\\0006\\0001.JPG"], "each image once"),
        ("occluded-reid", ["query/002_01.tif", "query/002_01.jpg"], "each image once"),
        ("market", ["query/0001/0001_c1s1_0_00.jpg", "query/0001_c1s1_0_00.jpg"], "each image once"),
        ("sysu", "cam1/0006/0001.jpg", "single text"),
        ("sysu", np.arange(3), "flat list"),
        ("sysu", np.array([["cam1/0006/0001.jpg"]]), "flat list"),
        ("sisu", [], "Did you mean 'sysu'"),
    ],
)
def test_bad_paths_are_named(name, paths, message):
    with pytest.raises(ReidkitError, match=message):
        parse_paths(name, paths)


def test_clutter_is_not_an_image():
    clutter = ["Thumbs.db", ".DS_Store", "a/._0001.jpg", "__MACOSX/a/1.jpg", "a\\.ipynb_checkpoints\\1.png", "", "jpg"]
    assert not any(map(is_image, clutter))
    assert all(map(is_image, ["1.JPG", "1.jpg.jpg", ".cache/1.tif", "a\\1.bmp"]))
