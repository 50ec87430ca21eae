"""The frames of a video file, a stream or a USB camera, through OpenCV."""

import os
from collections.abc import Iterator

from PIL import Image

SUFFIXES = (".mp4", ".avi", ".mov", ".mkv", ".webm", ".m4v", ".mpg", ".mpeg", ".wmv", ".mjpg", ".mjpeg", ".ts")
TIMEOUT_MS = 5000


def is_video_file(location: str) -> bool:
    return location.lower().endswith(SUFFIXES) and os.path.isfile(location)


def frames_of(source: str, skip: int = 0) -> Iterator[Image.Image]:
    """Until it ends or falls silent. One that cannot be opened has none. A number is a USB camera's."""
    os.environ["OPENCV_FFMPEG_LOGLEVEL"] = "-8"  # their messages would show an address with its password
    import cv2

    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    if source.isdecimal() or source.startswith("/dev/"):
        capture = cv2.VideoCapture(int(source) if source.isdecimal() else source)
    else:
        limits = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, TIMEOUT_MS, cv2.CAP_PROP_READ_TIMEOUT_MSEC, TIMEOUT_MS]
        capture = cv2.VideoCapture(source, cv2.CAP_FFMPEG, limits)
    try:
        for _ in range(skip):  # seeking is not exact
            capture.grab()
        while (frame := capture.read()[1]) is not None:
            yield Image.fromarray(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB))
    finally:
        capture.release()
