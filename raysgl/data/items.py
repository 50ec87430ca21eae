"""Items: what gets judged. Each names its picture, by `path` and `content`, and several may share one."""

import numpy as np
import pandas as pd

NO_ITEM = -1
IDENTITY = ["path", "category", "split", "content"]
_IDS = 2**53  # JavaScript holds whole numbers up to this


def item_ids(items: pd.DataFrame) -> pd.Index:
    """An id depends on nothing but its own item, so it survives an update. Equal rows are numbered on."""
    hashes = pd.util.hash_pandas_object(items[IDENTITY], index=False, categorize=False).to_numpy() % _IDS
    ids = pd.Series(hashes.astype(np.int64))
    return pd.Index((ids + ids.groupby(ids).cumcount()).to_numpy() % _IDS)


def ids_at(ids: pd.Index, rows: np.ndarray | pd.Series) -> np.ndarray:
    """From rows' positions to their ids. NO_ITEM stays as it is, here and in `ids.get_indexer`."""
    return np.append(ids.to_numpy(), NO_ITEM)[rows]
