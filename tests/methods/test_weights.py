"""Fetching the ImageNet weights."""

import huggingface_hub
import pytest

import reidkit as rk
from reidkit.workbench.pretrained import IMAGENET, pretrained_weights


@pytest.mark.parametrize(
    "error", [OSError("No space left"), RuntimeError("Data processing\nerror"), Exception("closed")]
)
def test_a_broken_download_says_what_to_type(error, monkeypatch):
    def broken(*_):
        raise error

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", lambda *_: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", broken)
    with pytest.raises(
        rk.ReidkitError, match=f"{str(error).split()[-1]}.*hf download {IMAGENET['vit_base'][0]}"
    ) as raised:
        pretrained_weights("imagenet", "vit_base")
    assert "\n" not in str(raised.value)


def test_a_cut_file_in_the_cache_is_named(monkeypatch, tmp_path):
    (tmp_path / "cut").write_bytes(b"half")
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: str(tmp_path / "cut"))
    with pytest.raises(rk.ReidkitError, match="cut is not the published file"):
        pretrained_weights("imagenet", "vit_tiny")
