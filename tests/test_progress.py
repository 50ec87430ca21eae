import time

from raysgl.progress import Progress


def test_time_left_leaves_out_the_start(monkeypatch, capsys):
    clock = iter([0, 60, 70, 80, 80])
    with monkeypatch.context() as patch:
        patch.setattr(time, "monotonic", lambda: next(clock))
        with Progress().bar("Embedding", 100, "images") as advance:
            for amount in (10, 30, 60):
                advance(amount)
    assert capsys.readouterr().err.splitlines() == [
        "Embedding: 10/100 images",
        "Embedding: 40/100 images, 00:20 left",
        "Embedding: 100 images in 01:20",
    ]
