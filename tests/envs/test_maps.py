"""Parsing maps, and downloading the published ones."""

import hashlib

import pytest

from hyprl_envs.maps import load_map, published

from ..servers import serve_content

EXPECTED_WALLS = [[False, True, False], [False, False, False]]
MAP_FILE_CONTENT = b"0 1 0\n0 0 0\n"


@pytest.mark.parametrize(
    "text",
    [
        "010\n000",
        "\ufeff0 1 0  \r\n\r\n0 0 0\r\n\r\n",
        "0,1,0\n0,0,0\n,,\n",
        "0\t1\t0\r0\t0\t0",
        'My floor\n"0";"1";"0"\n"0";"0";"0"',
        "0.0 1.0 0.0\n0.0 0.0 0.0",
        "0E+00,1.0e+00,0\n0,0,0",
        "Floor 1\n010\n000",
        ".#.\n...",
        "type octile\nheight 2\nwidth 3\nmap\n.@.\n...\n",
    ],
)
def test_file_format_variants_parse_identically(text, tmp_path):
    (tmp_path / "map.txt").write_bytes(text.encode())
    assert load_map(tmp_path / "map.txt").walls.tolist() == EXPECTED_WALLS


@pytest.mark.parametrize(
    ("ascii_art", "explicit_map"),
    [
        ("# #\n   \n# #", "#.#\n...\n#.#"),
        ("\nHall A\r\n# #\r\n\xa0\xa0\xa0\r\n# #\r\n\r\n", "#.#\n...\n#.#"),
        ("   \n # \n   \n", "...\n.#.\n..."),
        ("#  \n  #\n   ", "#..\n..#\n..."),
        (["# #", "   ", "###"], "#.#\n...\n###"),
        ("###\n   \n###", "###\n...\n###"),
        ("\n  ####  \n\n  #  #\n      \n  ####\n      ", "####\n#..#\n....\n####"),
    ],
)
def test_blank_rows_and_columns_are_preserved(ascii_art, explicit_map):
    assert load_map(ascii_art).walls.tolist() == load_map(explicit_map).walls.tolist()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"010\n020", "line 2: cell 2 is '2'"),
        (b"NaN,0\n0,0", "line 1: cell 1 is 'NaN'"),
        (b"0 none 0\n0 0 0", "line 1: cell 2 is 'none'"),
        (b"..xx..\n......", "line 1: cell 3 is 'x'"),
        (b"\n\n", "no rows"),
        (b"# #\n\n# #", "line 2: its spaces may be free cells or only layout"),
        (b" # #\n ## ", "blank margin on one side"),
        (b"# # \n##  ", "blank margin on one side"),
        (b"type octile\nheight 3\nwidth 3\nmap\n.@.\n...\n", "declares height 3"),
        ("010".encode("utf-16"), "not UTF-8"),
    ],
)
def test_invalid_map_is_rejected(content, message, tmp_path):
    (tmp_path / "map.txt").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        load_map(tmp_path / "map.txt")


@pytest.fixture
def fake_published_map(monkeypatch, tmp_path):
    entry = published.PublishedMap("Fake.txt", hashlib.sha256(MAP_FILE_CONTENT).hexdigest(), [], [])
    monkeypatch.setitem(published.PUBLISHED_MAPS, "isr", entry)
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")
    monkeypatch.setenv("HYPRL_DATA", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def test_published_map_is_downloaded_once(fake_published_map, monkeypatch):
    with serve_content(MAP_FILE_CONTENT) as (url, requested_paths):
        monkeypatch.setattr(published, "BASE_URL", url)
        assert load_map("isr").walls.tolist() == load_map("ISR").walls.tolist() == EXPECTED_WALLS
    assert requested_paths == ["/Fake.txt"]


def test_download_error_names_data_directory(fake_published_map, monkeypatch, tmp_path):
    with serve_content(b"1 1") as (url, _):
        monkeypatch.setattr(published, "BASE_URL", url)
        with pytest.raises(ValueError, match="SHA-256 is wrong"):
            load_map("isr")
    with pytest.raises(ValueError, match=f"put it in {tmp_path}"):
        load_map("isr")
    (tmp_path / "Fake.txt").write_bytes(MAP_FILE_CONTENT)
    assert load_map("isr").walls.tolist() == EXPECTED_WALLS
