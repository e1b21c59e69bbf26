"""MCAP files with a complete summary section, read through the `mcap` library."""

from collections.abc import Collection, Iterator
from pathlib import Path

from mcap.reader import make_reader
from mcap.summary import Summary

from eye_detection_ros.recordings.bags.mcap_scan import ScannedMcapFile, build_topic, has_footer
from eye_detection_ros.recordings.bags.storage import (
    MAX_RECORD_BYTES,
    CorruptFileError,
    SerializedMessage,
    Storage,
)


def open_mcap(path: Path) -> Storage:
    """Open an MCAP file by its summary, or by a scan if it is truncated or its summary is incomplete.

    The library rejects a truncated file, and loads a whole file without chunk indexes into memory.
    """
    with path.open("rb") as file:
        summary = make_reader(file).get_summary() if has_footer(file) else None
    if summary and _is_complete(summary):
        return IndexedMcapFile(path, summary)
    return ScannedMcapFile(path)


def _is_complete(summary: Summary) -> bool:
    channels = summary.channels.values()
    has_schemas = all(channel.schema_id in summary.schemas for channel in channels if channel.schema_id)
    has_counts = summary.statistics and summary.statistics.channel_message_counts
    return bool(channels and has_schemas and has_counts and summary.chunk_indexes)


class IndexedMcapFile(Storage):
    def __init__(self, path: Path, summary: Summary) -> None:
        super().__init__(path)
        max_chunk_bytes = max(chunk.uncompressed_size for chunk in summary.chunk_indexes)
        if max_chunk_bytes > MAX_RECORD_BYTES:
            raise CorruptFileError(f"a chunk has {max_chunk_bytes} bytes; the limit is {MAX_RECORD_BYTES}")
        statistics = summary.statistics
        assert statistics is not None
        self.contents.extend_range(statistics.message_start_time, statistics.message_end_time)
        for channel in summary.channels.values():
            topic = build_topic(channel, summary.schemas.get(channel.schema_id))
            self.contents.add_topic(topic, statistics.channel_message_counts.get(channel.id, 0))

    def read_messages(
        self, topic_names: Collection[str], start_ns: int, end_ns: int
    ) -> Iterator[SerializedMessage]:
        with self.path.open("rb") as file:
            reader = make_reader(file, validate_crcs=True)
            for _, channel, message in reader.iter_messages(
                topic_names, starting_at=start_ns, ending_before=end_ns
            ):
                yield message.log_time, channel.topic, memoryview(message.data)
