"""`insert` leaves a table that PyIceberg made as PyIceberg would have left it."""

import gzip
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.table import Table

from lake import catalog, load

COLUMNS = pa.schema([("id", pa.int32()), ("text", pa.string())])

pytestmark = pytest.mark.parametrize("version", ["1", "2"])


def made(folder: Path, version: str, properties: dict[str, str], name: str = "db.t") -> Table:
    (folder / ".cutover/lake").mkdir(parents=True, exist_ok=True)
    lake = catalog(folder)
    lake.create_namespace_if_not_exists("db")
    return lake.create_table(name, COLUMNS, properties={"format-version": version} | properties)


def append(table: Table, *ids: int, text: str = "theirs") -> None:
    table.refresh().append(pa.table({"id": ids, "text": [text] * len(ids)}, COLUMNS))


def ids(table: Table, **scan: object) -> list[int]:
    return sorted(table.refresh().scan(**scan).to_arrow()["id"].to_pylist())


def metadata_file(table: Table) -> Path:
    return Path(table.refresh().metadata_location.removeprefix("file://"))


def test_refs_and_all_other_metadata_stay(tmp_path: Path, version: str) -> None:
    table = made(tmp_path, version, {"owner": "them"})
    append(table, 1)
    first = table.current_snapshot().snapshot_id
    table.manage_snapshots().create_tag(first, "audit", max_ref_age_ms=7).commit()
    table.manage_snapshots().create_branch(first, "side", 1, 2, 3).commit()
    table.manage_snapshots().create_branch(first, "main", 4, 5, 6).commit()
    before = json.loads(metadata_file(table).read_text()) | {"yet-unknown": [1]}
    metadata_file(table).write_text(json.dumps(before))
    load(tmp_path, [{"id": 2}])
    after = json.loads(metadata_file(table).read_text())
    before["refs"]["main"]["snapshot-id"] = after["current-snapshot-id"]
    for log in ["snapshots", "snapshot-log", "metadata-log"]:
        after[log].pop()
    for moved in ["current-snapshot-id", "last-updated-ms", "last-sequence-number"]:
        before.pop(moved, None)
        after.pop(moved, None)
    assert after == before
    assert ids(table) == [1, 2]
    assert ids(table, snapshot_id=table.snapshot_by_name("audit").snapshot_id) == [1]


def test_merged_manifests_keep_each_files_history(tmp_path: Path, version: str) -> None:
    table = made(tmp_path, version, {"commit.manifest.min-count-to-merge": "3"})
    with table.update_spec() as spec:
        spec.add_identity("text")

    def entries() -> dict[str, tuple[object, ...]]:
        manifests = table.refresh().current_snapshot().manifests(table.io)
        found = [it for manifest in manifests for it in manifest.fetch_manifest_entry(table.io)]
        return {
            it.data_file.file_path: (
                *(it.snapshot_id, it.sequence_number, it.file_sequence_number),
                *(it.data_file.partition[0], sorted(it.data_file.lower_bounds.items())),
            )
            for it in found
        }

    append(table, 1, 2)
    append(table, 3)
    table.delete("id = 1")
    for number in range(4, 9):
        before = entries()
        load(tmp_path, [{"id": number, "text": "ours"}])
        assert before.items() <= entries().items()
    assert len(table.current_snapshot().manifests(table.io)) <= 3
    assert table.current_snapshot().summary["total-records"] == "7"
    table.transaction().upgrade_table_version(2).commit_transaction()
    load(tmp_path, [{"id": 9}])
    append(table, 10)
    table.delete("id = 5")
    assert ids(table) == [2, 3, 4, 6, 7, 8, 9, 10]
    assert ids(table, row_filter="text = 'theirs'") == [2, 3, 10]


@pytest.mark.parametrize("mode", ["none", "counts", "truncate(3)", "full"])
def test_metrics_are_those_that_pyiceberg_writes(tmp_path: Path, version: str, mode: str) -> None:
    table = made(tmp_path, version, {"write.metadata.metrics.default": mode})
    append(table, 1, text="é" * 200)
    load(tmp_path, [{"id": 1, "text": "é" * 200}])
    kinds = ["value_counts", "null_value_counts", "lower_bounds", "upper_bounds"]
    files = [task.file for task in table.refresh().scan().plan_files()]
    one, other = ([dict(getattr(file, kind) or {}) for kind in kinds] for file in files)
    assert one == other


def test_files_go_where_the_table_says(tmp_path: Path, version: str) -> None:
    data, metadata = tmp_path / "data", tmp_path / "metadata"
    properties = {
        "write.data.path": f"file://{data}",
        "write.object-storage.enabled": "true",
        "write.metadata.path": f"file://{metadata}",
        "write.metadata.compression-codec": "gzip",
        "write.metadata.delete-after-commit.enabled": "true",
        "write.metadata.previous-versions-max": "1",
    }
    table = made(tmp_path, version, properties)
    for number in range(3):
        load(tmp_path, [{"id": number}])
    assert len(list(data.glob("[01][01][01][01]/**/*.parquet"))) == 3
    assert len(list(metadata.glob("*.metadata.json"))) == 2
    assert json.loads(gzip.decompress(metadata_file(table).read_bytes()))["snapshots"]
    assert ids(table) == [0, 1, 2]


def test_an_evolved_table_takes_pyicebergs_changes(tmp_path: Path, version: str) -> None:
    table = made(tmp_path, version, {"commit.manifest.min-count-to-merge": "2"})
    with table.update_spec() as spec:
        spec.add_identity("id")
    append(table, 1)
    with table.update_schema() as schema:
        schema.add_column("dropped", table.schema().find_type("text"))
    with table.update_schema() as schema:
        schema.delete_column("dropped")
    for number in [2**40, 2, 3]:
        load(tmp_path, [{"id": number, "new": {"a": number}}], "--evolve")
    with table.refresh().update_schema() as schema:
        schema.add_column("later", table.schema().find_type("text"))
    assert sorted(table.schema().field_ids) == [1, 2, 4, 5, 6]
    assert ids(table) == [1, 2, 3, 2**40]
    assert ids(table, row_filter="id < 3") == [1, 2]


def test_files_can_be_imported_after_an_evolution(tmp_path: Path, version: str) -> None:
    table = made(tmp_path, version, {})

    def add_file(name: str, rows: pa.Table) -> None:
        pq.write_table(rows, tmp_path / name)
        table.refresh().add_files([f"file://{tmp_path / name}"])

    add_file("before.parquet", pa.table({"id": [1], "text": ["a"]}, COLUMNS))
    load(tmp_path, [{"id": 2, "new": {"list": [2]}}], "--evolve")
    add_file("after.parquet", pa.table({"id": pa.array([3], pa.int32()), "new": [{"list": [3]}]}))
    found = table.refresh().scan().to_arrow().sort_by("id")["new"].to_pylist()
    assert found == [None, {"list": [2]}, {"list": [3]}]


def test_rows_are_added_under_a_changed_partitioning(tmp_path: Path, version: str) -> None:
    table = made(tmp_path, version, {"commit.manifest.min-count-to-merge": "2"})
    with table.update_spec() as spec:
        spec.add_identity("text")
    append(table, 1)
    load(tmp_path, [{"id": 2, "text": "ours"}])
    with table.refresh().update_spec() as spec:
        spec.remove_field("text")
        spec.add_identity("id")
    for number in [3, 4, 5]:
        load(tmp_path, [{"id": number, "text": "ours"}])
    assert ids(table, row_filter="text = 'ours' and id < 5") == [2, 3, 4]
