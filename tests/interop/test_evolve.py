"""Documents of drifting shape go through `insert --evolve`, and PyIceberg reads every value."""

import json
import random
from pathlib import Path

import pytest
from pyiceberg.types import IcebergType, ListType, NestedField, StructType

from lake import Row, catalog, load

SCALARS = ["int", "float", "text", "flag"]


class Feed:
    """Each key has one kind of value. Keys are added as time passes, at any depth."""

    def __init__(self, seed: int) -> None:
        self.chance = random.Random(seed)
        self.shape: dict[str, object] = {"small": "int"}
        self.largest = 1000
        self.count = 0

    def drift(self, shape: dict[str, object], depth: int = 0) -> None:
        inner = [kind[0] if isinstance(kind, list) else kind for kind in shape.values()]
        objects = [kind for kind in inner if isinstance(kind, dict)]
        if objects and depth < 3 and self.chance.random() < 0.5:
            return self.drift(self.chance.choice(objects), depth + 1)
        scalar = self.chance.choice(SCALARS)
        kinds = [scalar, scalar, [scalar], {"a": scalar}, [{"a": scalar}], "free"]
        shape[f"k{len(shape)}"] = self.chance.choice(kinds)
        return None

    def value(self, kind: object) -> object:
        chance = self.chance
        match kind:
            case _ if chance.random() < 0.2:
                return None
            case dict():
                return {key: self.value(it) for key, it in kind.items() if chance.random() < 0.8}
            case list():
                return [self.value(kind[0]) for _ in range(chance.randint(0, 3))]
            case "int":
                return chance.randint(-self.largest, self.largest)
            case "float":
                return chance.uniform(-1e6, 1e6)
            case "text":
                return "é'\"\\" + chance.randbytes(3).hex()
            case "flag":
                return chance.random() < 0.5
            case _:
                return {"tag": 1, "Tag": self.value(chance.choice(SCALARS))}

    def documents(self, count: int) -> list[Row]:
        documents = []
        for _ in range(count):
            self.count += 1
            if self.chance.random() < 0.15:
                self.drift(self.shape)
            documents.append({"id": self.count} | (self.value(self.shape) or {}))
        return documents


def differences(sent: object, read: object, field: NestedField, json_ids: set[int]) -> list[str]:
    """A key that was not sent, or was null, may read as null or have no column."""
    kind: IcebergType = field.field_type
    if field.field_id in json_ids and read is not None:
        read = json.loads(read)
    elif isinstance(kind, StructType) and sent is not None and read is not None:
        lost = [key for key, value in sent.items() if value is not None and key not in read]
        pairs = [(sent.get(it.name), read[it.name], it) for it in kind.fields]
        return lost + [found for pair in pairs for found in differences(*pair, json_ids)]
    elif isinstance(kind, ListType) and sent and read:
        pairs = [(*pair, kind.element_field) for pair in zip(sent, read, strict=True)]
        return [found for pair in pairs for found in differences(*pair, json_ids)]
    elif isinstance(kind, ListType) and kind.element_type.is_struct and sent is None:
        # PyIceberg reads a null list of structs as an empty one.
        read = read or None
    return [] if repr(sent) == repr(read) else [f"{field.name}: {sent!r} reads as {read!r}"]


@pytest.mark.parametrize("seed", range(6))
def test_every_value_of_a_drifting_feed_reads_back(tmp_path: Path, seed: int) -> None:
    feed, sent = Feed(seed), []
    (tmp_path / "schema.json").write_text('{"id": "int", "small": "int"}')
    flags = ["--evolve", "--create", "--create-namespace"]
    flags += ["--schema=schema.json", "--partition=id:bucket"] if seed % 2 else []
    for number in range(18):
        feed.largest = 1000 if number < 9 else 2**63 - 1
        documents = feed.documents(feed.chance.randint(1, 25))
        load(tmp_path, documents, *flags)
        sent += documents
    table = catalog(tmp_path).load_table("db.t")
    read = table.scan().to_arrow().sort_by("id").to_pylist()
    json_ids = {int(it) for it in table.properties["cutover.json-field-ids"].split(",")}
    row = NestedField(0, "row", table.schema().as_struct())
    for pair in zip(sent, read, strict=True):
        assert differences(*pair, row, json_ids) == []
    assert len(table.snapshots()) == 18
    assert len(table.schemas()) > 5
