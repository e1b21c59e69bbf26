"""Recovery of MCAP files that are truncated or have no index. The format is at https://mcap.dev/spec."""

import heapq
import os
import struct
import zlib
from array import array
from collections import Counter
from collections.abc import Collection, Iterator
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import lz4.frame
import numpy as np
import zstandard
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.records import Channel, Schema

from eye_detection_ros.recordings.bags.storage import (
    MAX_RECORD_BYTES,
    CorruptFileError,
    SerializedMessage,
    Storage,
    Topic,
    to_ros2_type_name,
)

_MAGIC = b"\x89MCAP0\r\n"
_RECORD_PREFIX = struct.Struct("<BQ")  # opcode, length
_MESSAGE_HEADER = struct.Struct("<H4xQ8x")  # channel id, log time
_CHUNK_HEADER = struct.Struct("<16xQII")  # uncompressed size, CRC, length of the compression name
_FOOTER = struct.Struct("<B28x8s")  # opcode, magic
_DATA_OPCODES = (Opcode.SCHEMA, Opcode.CHANNEL, Opcode.MESSAGE, Opcode.CHUNK)
_BLOCK_BYTES = 2**20


def has_footer(file: BinaryIO) -> bool:
    """Return whether the writer closed the MCAP `file`, and rewind it."""
    file.seek(max(file.seek(0, os.SEEK_END) - _FOOTER.size, 0))
    footer = _FOOTER.unpack(file.read().rjust(_FOOTER.size))
    file.seek(0)
    return footer == (Opcode.FOOTER, _MAGIC)


def build_topic(channel: Channel, schema: Schema | None) -> Topic:
    message_type = to_ros2_type_name(schema.name) if schema else "no type"
    return Topic(channel.topic, message_type, channel.message_encoding)


class ScannedMcapFile(Storage):
    """Indexes the file in one pass, up to the last complete message, even inside a truncated chunk."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._schemas: dict[int, Schema] = {}
        self._topics: dict[int, Topic] = {}
        self._message_counts = Counter[int]()
        # First log time, offset and length of each chunk, or of each run of messages outside chunks.
        self._blocks = array("Q")
        file_size = path.stat().st_size
        with path.open("rb") as file:
            self._is_truncated = not has_footer(file)
            if not _MAGIC.startswith(file.read(len(_MAGIC))):
                raise CorruptFileError("it does not start with the MCAP magic bytes")
            valid_size = self._scan_records(file, file_size)
        for channel_id, topic in self._topics.items():
            self.contents.add_topic(topic, self._message_counts[channel_id])
        if self._is_truncated:
            self.warning = self._describe_truncation(file_size - valid_size)

    def read_messages(
        self, topic_names: Collection[str], start_ns: int, end_ns: int
    ) -> Iterator[SerializedMessage]:
        blocks = np.array(self._blocks, dtype=np.uint64).reshape(-1, 3)
        # Blocks can overlap in time. Equal log times keep the file's order.
        heap: list[tuple[int, int, int, SerializedMessage]] = []
        with self.path.open("rb") as file:
            for row in np.lexsort((blocks[:, 1], blocks[:, 0])):
                first_ns, offset, length = blocks[row].tolist()
                if first_ns >= end_ns:
                    break
                while heap and heap[0][:2] < (first_ns, offset):
                    yield heapq.heappop(heap)[3]
                file.seek(offset)
                for index, message in enumerate(self._parse_messages(file.read(length))):
                    if start_ns <= message[0] < end_ns and message[1] in topic_names:
                        heapq.heappush(heap, (message[0], offset, index, message))
        while heap:
            yield heapq.heappop(heap)[3]

    def _parse_messages(self, block: bytes) -> Iterator[SerializedMessage]:
        for opcode, body in self._parse_records(block):
            if opcode == Opcode.MESSAGE:
                channel_id, time_ns = _MESSAGE_HEADER.unpack_from(body)
                if channel_id not in self._topics:
                    raise CorruptFileError(f"a message refers to the undefined channel {channel_id}")
                yield time_ns, self._topics[channel_id].name, body[_MESSAGE_HEADER.size :]

    def _scan_records(self, file: BinaryIO, file_size: int) -> int:
        """Index the data section, and return the offset at which the complete records end."""
        offset = valid_size = len(_MAGIC)
        unchunked_end = 0
        # After a power loss, the blocks that never reached the disk can read as zeros.
        zeros_offset = _find_trailing_zeros(file, file_size)
        try:
            while offset < file_size:
                file.seek(offset)
                opcode, body_length = _RECORD_PREFIX.unpack(file.read(_RECORD_PREFIX.size))
                if opcode in (Opcode.DATA_END, Opcode.FOOTER):
                    return file_size
                if not opcode or body_length > (MAX_RECORD_BYTES if self._is_truncated else file_size):
                    raise CorruptFileError(f"the record at byte {offset} is invalid")
                end = offset + _RECORD_PREFIX.size + body_length
                readable_end = end if end == file_size else min(end, zeros_offset)
                file.seek(offset)
                if opcode in _DATA_OPCODES and (
                    times_ns := self._index_record(file.read(readable_end - offset))
                ):
                    is_unchunked = opcode == Opcode.MESSAGE
                    self._add_block(times_ns, offset, readable_end, is_unchunked and offset == unchunked_end)
                    unchunked_end = end if is_unchunked else 0
                valid_size = end if readable_end == end else offset
                offset = end
        except (CorruptFileError, McapError, struct.error, UnicodeError):
            if not self._is_truncated:
                raise
        return valid_size

    def _index_record(self, record: bytes) -> list[int]:
        """Register the schemas, channels and messages in `record`, and return the messages' log times."""
        message_headers = []
        for opcode, body in self._parse_records(record):
            if opcode == Opcode.MESSAGE:
                message_headers.append(_MESSAGE_HEADER.unpack_from(body))
            elif opcode == Opcode.SCHEMA:
                schema = Schema.read(ReadDataStream(BytesIO(body)))
                self._schemas[schema.id] = schema
            elif opcode == Opcode.CHANNEL:
                channel = Channel.read(ReadDataStream(BytesIO(body)))
                self._topics[channel.id] = build_topic(channel, self._schemas.get(channel.schema_id))
        self._message_counts.update(channel_id for channel_id, _ in message_headers)
        return [time_ns for _, time_ns in message_headers]

    def _add_block(self, times_ns: list[int], offset: int, end: int, can_merge: bool) -> None:
        first_ns = min(times_ns)
        self.contents.extend_range(first_ns, max(times_ns))
        # Without merging, a file without chunks would need one entry for each message.
        if can_merge and end - self._blocks[-2] <= _BLOCK_BYTES:
            first_ns, offset = min(first_ns, self._blocks[-3]), self._blocks[-2]
            del self._blocks[-3:]
        self._blocks.extend((first_ns, offset, end - offset))

    def _describe_truncation(self, incomplete_bytes: int) -> str:
        message_count = self._message_counts.total()
        if not message_count:
            return f"{self.path.name} is truncated before its first message"
        duration_s = (self.contents.last_ns - self.contents.first_ns) / 1e9
        tail = f", and its last {incomplete_bytes} bytes are incomplete" if incomplete_bytes > 0 else ""
        return (
            f"{self.path.name} is truncated: {message_count} messages over {duration_s:.1f} s were "
            f"recovered; any later messages are lost{tail}"
        )

    def _parse_records(self, data: bytes) -> Iterator[tuple[int, memoryview]]:
        """Yield the opcode and body of each complete record in `data`, or in the chunk that it holds."""
        records = memoryview(data)
        opcode, length = _RECORD_PREFIX.unpack_from(records)
        is_partial = self._is_truncated and _RECORD_PREFIX.size + length > len(records)
        if opcode == Opcode.CHUNK:
            records = _decompress_chunk(records[_RECORD_PREFIX.size :], is_partial=is_partial)
        offset = 0
        while offset + _RECORD_PREFIX.size <= len(records):
            opcode, length = _RECORD_PREFIX.unpack_from(records, offset)
            start = offset + _RECORD_PREFIX.size
            if not opcode or start + length > len(records):
                break
            offset = start + length
            yield opcode, records[start:offset]
        if offset != len(records) and not is_partial:
            raise CorruptFileError("a chunk has an invalid record")


def _decompress_chunk(body: memoryview, *, is_partial: bool) -> memoryview:
    """Return a chunk's records. Streaming decompressors also return the start of a partial chunk."""
    size, crc, name_length = _CHUNK_HEADER.unpack_from(body)
    if size > MAX_RECORD_BYTES:
        raise CorruptFileError(f"a chunk has {size} bytes; the limit is {MAX_RECORD_BYTES}")
    name_end = _CHUNK_HEADER.size + name_length
    compression = str(body[_CHUNK_HEADER.size : name_end], "utf-8")
    (compressed_size,) = struct.unpack_from("<Q", body, name_end)
    records = body[name_end + 8 : name_end + 8 + compressed_size]
    try:
        if compression == "zstd":
            reader = zstandard.ZstdDecompressor().stream_reader(records, read_across_frames=True)
            records = memoryview(reader.read(size))
        elif compression == "lz4":
            records = memoryview(lz4.frame.LZ4FrameDecompressor().decompress(records, size))
        elif compression not in ("", "none"):
            raise CorruptFileError(f"a chunk has the unknown compression {compression!r}")
    except (zstandard.ZstdError, RuntimeError) as error:
        raise CorruptFileError(f"a {compression} chunk cannot be decompressed: {error}") from error
    if not is_partial and (len(records) != size or (crc and zlib.crc32(records) != crc)):
        raise CorruptFileError("a chunk does not match its checksum or its size")
    return records


def _find_trailing_zeros(file: BinaryIO, file_size: int) -> int:
    """Return the offset after the last nonzero byte."""
    for start in reversed(range(0, file_size, _BLOCK_BYTES)):
        file.seek(start)
        if data := file.read(_BLOCK_BYTES).rstrip(b"\0"):
            return start + len(data)
    return 0
