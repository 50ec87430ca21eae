"""No secret of a URL reaches a message, a run, an export or MLflow."""

import http.server
import shutil
import urllib.parse
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import raysgl
from raysgl.cleaning.review.state import Review
from raysgl.urls import shown_apart, shown_url
from tests.helpers import LOCAL, contents, dirty_folder, serving

FORMS = [
    "postgresql://me:{}@db/x",
    "s3://key:a/{}+b@bucket/x",
    "http://me:p@{}@host",
    "http://me:a {}@host.org/x",
    "https://{}@host.org/x",
    "https://{}:@host.org/x",
    "https://a/{}@host.org/x",
    "https://host.org/x?a=1&X-Amz-Signature={}",
    "https://host.org/x?pass={}&b=2",
    "https://host.org/x?{}",
    "https://host.org/x?{}==",
    "https://host.org/x#access={}",
    "https://host.org/x;jsessionid={}",
    "https://proxy.org/https://me:{}@host.org/x",
    "zip://folder::https://{}@host.org/a.zip",
]


@pytest.mark.parametrize("form", FORMS)
@given(secret=st.text("abcXYZ019_-%", max_size=12).map("s3cr3t{}".format))
def test_a_secret_is_hidden_wherever_it_is(form, secret):
    url = form.format(secret)
    shown = shown_url(url)
    assert "s3cr3t" not in shown + str(raysgl.RaysglError(f"Cannot open {url}: no."))
    assert shown.startswith(url.partition(":")[0])
    assert shown_url(shown) == shown


@pytest.mark.parametrize(
    "location",
    [
        "https://host.org:8080/a/logo@2x.png",
        "http://localhost/logo@2x.png",
        "s3://bucket/logo@2x.png",
        "abfs://photos@account.dfs.core.windows.net/a",
        "sqlite:////work/a#b/mlflow.db",
        "photos/me:you@home?w=200.jpg",
    ],
)
def test_what_is_harmless_stays(location):
    assert shown_url(location) == location


@given(st.lists(st.sampled_from(["", "?a=1", "?a=2", "?a=***", "?a=***#2", "#2"]).map("http://h.org/x{}".format)))
def test_addresses_that_differ_stay_apart(urls):
    assert len(set(shown_apart(urls).values())) == len(set(urls))


class ByQuery(http.server.SimpleHTTPRequestHandler):
    def translate_path(self, path):
        query = urllib.parse.parse_qs(urllib.parse.urlsplit(path).query)
        return super().translate_path(query["id"][0] if "id" in query else path)


def written(*folders):
    return b"".join(data for folder in folders for data in contents(Path(folder)).values())


def test_rows_that_differ_only_in_a_hidden_part(capsys):
    files = contents(dirty_folder(Path("photos")))
    with serving("photos", ByQuery) as url:
        secret = url.replace("://", "://hunter2@")
        rows = [(f"{secret}/get?jwt=hunter2&id={path}", path[:3], f"{url}/page?auth=hunter2") for path in sorted(files)]
        rows.append((f"{secret}/get?jwt=hunter2&id=gone", "cat", ""))
        pd.DataFrame(rows, columns=["url", "label", "page"]).to_csv("list.csv", index=False)
        options = {"backbone": "pixels", "workers": 0, "tracking_uri": "sqlite:///store/mlflow.db"}
        result = raysgl.clean("list.csv", out="run", cache_dir="cache", **options)
        review = Review("run")
        assert review.location_of(review.catalogue.items.index[70]) == rows[70][0]
        exported = raysgl.export("run", to="cleaned", refile=True).metadata
    assert result.scores["path"].nunique() == len(files)
    assert {Path("cleaned", name).read_bytes() for name in exported["file_name"]} == set(files.values()) - {
        files["dog/junk.png"]
    }
    assert b"hunter2" not in written("run", "cleaned", "store", "cache") + "".join(capsys.readouterr()).encode()


@pytest.mark.parametrize("name", ["list.csv", "photos.zip"])
def test_data_itself_has_a_secret(name, capsys):
    paths = sorted(contents(dirty_folder(Path("photos"))))
    pd.DataFrame({"path": paths, "label": [path[:3] for path in paths]}).to_csv("photos/list.csv", index=False)
    shutil.move(shutil.make_archive("photos", "zip", "photos"), "photos")
    with serving("photos") as url:
        data = f"{url}/{name}?auth=hunter2"
        assert raysgl.clean(data, out="run", backbone="pixels", **LOCAL).summary["data"]["name"] in (name, "photos")
        with pytest.raises(raysgl.RaysglError, match="--data"):
            raysgl.export("run", to="cleaned")
        review = Review("run")
        assert review.stored_thumbnail(review.catalogue.items.index[0]).startswith(b"\xff\xd8")
        assert raysgl.export("run", to="cleaned", data=data).summary["images"] == 73
    assert pd.read_csv("run/kept.csv")["path"].nunique() == 73
    assert b"hunter2" not in written("run", "cleaned") + "".join(capsys.readouterr()).encode()
