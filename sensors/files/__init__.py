"""The one reader of CSV, TSV, JSON Lines and ARFF files."""

from redpso.sensors.files.columns import Column
from redpso.sensors.files.reading import read_table
from redpso.sensors.files.sheet import FileError
from redpso.sensors.files.table import Choices, Table

__all__ = ["Choices", "Column", "FileError", "Table", "read_table"]
