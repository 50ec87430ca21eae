"""Items: what gets judged. Each names its picture, by `path` and `content`, and several may share one."""

import hashlib

import numpy as np
import pandas as pd

from raysgl.data.annotations import NO_BOX, Corners

NO_ITEM = -1
IDENTITY = ["path", "category", "split", "content"]
PICTURE_DIGITS = 48  # of a box's `content` are its picture's
_IDS = 2**53  # JavaScript holds whole numbers up to this


def item_ids(items: pd.DataFrame) -> pd.Index:
    """An id depends on nothing but its own item, so it survives an update. Equal rows are numbered on."""
    hashes = pd.util.hash_pandas_object(items[IDENTITY], index=False, categorize=False).to_numpy() % _IDS
    ids = pd.Series(hashes.astype(np.int64))
    return pd.Index((ids + ids.groupby(ids).cumcount()).to_numpy() % _IDS)


def ids_at(ids: pd.Index, rows: np.ndarray | pd.Series) -> np.ndarray:
    """From rows' positions to their ids. NO_ITEM stays as it is, here and in `ids.get_indexer`."""
    return np.append(ids.to_numpy(), NO_ITEM)[rows]


def is_box(items: pd.DataFrame) -> np.ndarray:
    """Those that are only proposed too. With boxes, items also have `box`, the corners, `width` and `height`."""
    return items["left"].notna().to_numpy() if "left" in items else np.zeros(len(items), dtype=bool)


def is_proposal(items: pd.DataFrame) -> np.ndarray:
    return is_box(items) & (items["box"] == NO_BOX).to_numpy() if "box" in items else is_box(items)


def pictures_among(items: pd.DataFrame) -> pd.DataFrame:
    return items[~is_box(items)] if "box" in items else items


def box_content(picture: str, corners: Corners, repeat: int = 0) -> str:
    """It stays when other boxes come or go. `repeat` tells equal boxes apart, and is NO_BOX for a proposal."""
    place = hashlib.sha256(repr((*(round(corner) for corner in corners), repeat)).encode()).hexdigest()
    return picture[:PICTURE_DIGITS] + place[PICTURE_DIGITS:]


def box_vectors(boxes: pd.DataFrame) -> np.ndarray:
    """A box has its crop's features under `vector`, and a proposal its patch's, as bytes."""
    return np.frombuffer(b"".join(boxes["vector"]), np.float16).reshape(len(boxes), -1).astype(np.float32)


def box_counts(items: pd.DataFrame) -> np.ndarray:
    """For each picture, how many boxes DATA gives it. For a box, 0."""
    if "box" not in items:
        return np.zeros(len(items), dtype=int)
    counts = items["path"][items["box"] != NO_BOX].value_counts()
    return np.where(is_box(items), 0, items["path"].map(counts).fillna(0)).astype(int)
