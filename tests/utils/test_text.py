import pytest

from archsweep.utils.errors import InputError
from archsweep.utils.text import MAX_BYTES, read_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("text", ['name = "é"\n', "Größe;1,5 €\n", "x,1\n" * 3000 + "naïve\n", ""])
def test_read_text_decodes_and_normalizes_line_endings(tmp_path, encoding, text):
    (tmp_path / "a").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert read_text(tmp_path / "a") == text


def test_missing_binary_and_oversized_files_are_rejected(tmp_path):
    with pytest.raises(InputError, match="absent: cannot be read"):
        read_text(tmp_path / "absent")
    (tmp_path / "binary").write_bytes(bytes(range(256)))
    with pytest.raises(InputError, match="not text"):
        read_text(tmp_path / "binary")
    with (tmp_path / "oversized").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(InputError, match="limit of 200 MB"):
        read_text(tmp_path / "oversized")
