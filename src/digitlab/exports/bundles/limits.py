"""Keeps what a file costs to import in proportion to its size.

A few kilobytes can unpack to gigabytes, and a byte of JSON can take thirty in memory. Each limit
is a little above the most that digitlab itself writes.
"""

import itertools
import re
import zipfile

MOST_RECORD_BYTES = 50_000_000
# Blank images shrink 230 times as digitlab packs them, and a run's arrays are not compressed.
MOST_SHRINKING, MOST_SHRINKING_OF_WEIGHTS = 300, 20
# A token is a string, a bracket or a comma, so their count bounds the objects that parsing makes.
TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[,\[\]{}]', re.DOTALL)
MOST_STUDY_TOKENS = 3_500_000  # 10,000 configurations of 64 layers each
MOST_TOKENS, MOST_TOKENS_PER_BYTE = 500_000, 10  # of any other record, by its packed size
ARRAY_ENTRY, FEWEST_BYTES_PER_ARRAY = b"PK\1\2", 50  # in the directory of an .npz


def unpacks_too_far(member: zipfile.ZipInfo) -> bool:
    name, size = member.filename, member.file_size
    if name.endswith(".json") and size > MOST_RECORD_BYTES:
        return True
    if name.endswith("study.json"):  # A file has only one, and large plans compress very well.
        return False
    is_weights = name.startswith("runs/") and name.endswith(".npz")
    most = MOST_SHRINKING_OF_WEIGHTS if is_weights else MOST_SHRINKING
    return size > most * member.compress_size


def has_too_many_values(member: zipfile.ZipInfo, record: bytes) -> bool:
    most = min(MOST_TOKENS, MOST_TOKENS_PER_BYTE * member.compress_size)
    if member.filename.endswith("study.json"):
        most = MOST_STUDY_TOKENS
    return any(itertools.islice(TOKEN.finditer(record), most, None))


def has_too_many_arrays(member: zipfile.ZipInfo, entries: int) -> bool:
    return entries * FEWEST_BYTES_PER_ARRAY > member.compress_size
