import time

from raysgl.compute import progress


def test_a_log_gets_whole_lines_and_the_time_left(monkeypatch, capsys):
    monkeypatch.setattr(progress, "LINE_INTERVAL", 0.05)
    with progress.Progress().bar("Embedding", 100, "images") as advance:
        advance(10)
        time.sleep(0.06)
        advance(30)
        advance(60)
    assert capsys.readouterr().err == "Embedding: 40/100 images, 00:00 left\nEmbedding: 100 images in 00:00\n"
