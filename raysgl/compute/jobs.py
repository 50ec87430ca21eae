"""What changes inside `ray job submit`."""

import os

from raysgl.errors import RaysglError
from raysgl.urls import is_url


def check_lasting(location: str, option: str, example: str) -> None:
    """Refuse a place in a job's working directory, which is a cache that Ray may delete."""
    if not is_url(location) and "/runtime_resources/working_dir_files/" in os.path.realpath(location):
        raise RaysglError(
            f"{location} is in the job's working directory, which Ray may delete. Pass a lasting place, "
            f"as in {option} {example}."
        )
