"""Limits what Hugging Face's libraries send to the requests for a model's files."""

import os
from contextlib import suppress


def downloads_only() -> None:
    from huggingface_hub import constants

    # Its variable would come too late: the library reads it once, when anything first imports it.
    constants.HF_HUB_DISABLE_TELEMETRY = True
    # Or a model without safetensors is reported to a web service, even with local_files_only.
    os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"


def check_reachable(model: str) -> None:
    """Raises at once where the hub does not answer. A download would retry file after file."""
    from huggingface_hub import constants, get_hf_file_metadata, hf_hub_url
    from huggingface_hub.errors import HfHubHTTPError

    with suppress(HfHubHTTPError):  # an answer, which the download explains better
        url = hf_hub_url(model, "config.json")
        get_hf_file_metadata(url, timeout=constants.HF_HUB_ETAG_TIMEOUT)
