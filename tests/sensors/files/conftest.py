import pytest

from redpso.sensors.files import Choices, read_table


@pytest.fixture
def read(tmp_path):
    def read(text, name="data.csv", **choices):
        path = tmp_path / name
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(path, Choices(**choices))

    return read
