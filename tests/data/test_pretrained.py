"""Fetching the ImageNet weights, without a network."""

import huggingface_hub
import pytest

from reidkit.errors import ReidkitError
from reidkit.workbench.pretrained import imagenet_file


def test_a_silent_hub_is_asked_once_and_the_advice_names_a_mirror(monkeypatch):
    asked = []

    def time_out(url):
        asked.append(url)
        raise TimeoutError("no answer")

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", time_out)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_: pytest.fail("the download would retry"))
    with pytest.raises(ReidkitError, match=r"no answer.*HF_ENDPOINT"):
        imagenet_file("resnet18")
    assert len(asked) == 1
