import pytest

from tests.data.tables import lines_of


@pytest.fixture
def write(tmp_path):
    """Write text, or rows of cells, to a file of some name."""

    def write(name, content, separator="\t"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else lines_of(content, separator)
        path.write_bytes(text.encode())
        return path

    return write
