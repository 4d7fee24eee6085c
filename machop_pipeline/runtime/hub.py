"""Limits what Hugging Face's libraries send to the requests for a model's files."""

import os


def downloads_only() -> None:
    from huggingface_hub import constants

    # Its variable would come too late: the library reads it once, when anything first imports it.
    constants.HF_HUB_DISABLE_TELEMETRY = True
    # Or a model without safetensors is reported to a web service, even with local_files_only.
    os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"
