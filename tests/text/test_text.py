import pytest
from hypothesis import given
from hypothesis import strategies as st

from blur3d import Blur3dError, text
from blur3d.text import read_text

PRINTABLE = st.text(st.characters(exclude_categories=["Cc", "Cs"], exclude_characters="\ufeff"))


@given(PRINTABLE, st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_any_unicode_comes_back(tmp_path_factory, content, encoding):
    file = tmp_path_factory.getbasetemp() / "text.txt"
    file.write_bytes(f"1 {content}\r\n2\r3".encode(encoding))
    assert read_text(file) == f"1 {content}\n2\n3"


def test_what_excel_saves_on_windows(tmp_path):
    (tmp_path / "a.csv").write_bytes("t [µs];Größe\r\n".encode("cp1252"))
    assert read_text(tmp_path / "a.csv") == "t [µs];Größe\n"


def test_other_files_are_refused(tmp_path, monkeypatch):
    (tmp_path / "a").write_bytes(bytes(range(128)))
    with pytest.raises(Blur3dError, match="is not text"):
        read_text(tmp_path / "a")
    monkeypatch.setattr(text, "MAX_BYTES", 100)
    with pytest.raises(Blur3dError, match="limit of 100 bytes"):
        read_text(tmp_path / "a")
