"""Unpacks zip and tar archives into a scratch folder.

Members are saved under numbers, so no name in an archive is ever used as a path.
"""

import itertools
import lzma
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from digitlab.data.files import is_hidden
from digitlab.data.readers.source import MAX_BYTES, DataError, DataFile
from digitlab.settings.spec import MAX_IMAGES

SUFFIXES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, ValueError)


def is_tar(start: bytes) -> bool:
    return start[257:262] == b"ustar"


def zip_members(file: DataFile) -> list[str]:
    try:
        with file.opened() as stream, zipfile.ZipFile(stream) as archive:
            return archive.namelist()
    except (*DAMAGE, NotImplementedError) as error:
        raise _damaged(file, error) from error


def _damaged(file: DataFile, error: Exception) -> DataError:
    return DataError(file, f"it is cut short or damaged ({error}); download it again")


class Unpacker:
    """All that one reading unpacks counts toward the same limits."""

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.links: list[str] = []  # are never followed
        self._bytes = self._members = 0
        self._numbers = itertools.count()

    def unpack(self, archive: DataFile, folders: tuple[str, ...], within: str) -> list[DataFile]:
        """Its files, as if they lay in these folders."""
        found = []
        members = self._in_tar if is_tar(archive.start()) else self._in_zip
        try:
            for name, content in members(archive):
                parts = PurePosixPath(name.replace("\\", "/").lstrip("/")).parts
                if ".." in parts:
                    problem = f"its member {name} leads outside it; pack the data again"
                    raise DataError(archive, problem)
                if parts and not any(map(is_hidden, parts)):
                    path = self._save(content)
                    found.append(DataFile(path, within, (*folders, *parts[:-1]), parts[-1]))
        except DataError:
            raise
        except RuntimeError as error:  # This is how zipfile refuses a password or a rare method.
            raise DataError(archive, f"it cannot be unpacked ({error}); unpack it first") from error
        except DAMAGE as error:
            raise _damaged(archive, error) from error
        return found

    def _in_zip(self, file: DataFile) -> Iterator[tuple[str, IO[bytes]]]:
        with file.opened() as stream, zipfile.ZipFile(stream) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            # zipfile reads no more of a member than the size that it declares.
            self._count(file, len(members), sum(member.file_size for member in members))
            for member in members:
                with archive.open(member) as content:
                    yield member.filename, content

    def _in_tar(self, file: DataFile) -> Iterator[tuple[str, IO[bytes]]]:
        with file.opened() as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
            for member in archive:
                self._count(file, 1, member.size)
                if member.isfile() and (content := archive.extractfile(member)):
                    yield member.name, content
                elif not member.isdir():
                    self.links.append(member.name)
            # tarfile takes a cut between two members for the end, but the checksum is read last.
            stream.read(1 << 20)

    def _count(self, archive: DataFile, members: int, size: int) -> None:
        self._members += members
        self._bytes += size
        if self._bytes > MAX_BYTES:
            raise DataError(archive, f"it unpacks to more than the limit of {MAX_BYTES:,} bytes")
        if self._members > MAX_IMAGES:
            raise DataError(archive, f"it holds more than the limit of {MAX_IMAGES:,} files")

    def _save(self, content: IO[bytes]) -> str:
        path = self.scratch / str(next(self._numbers))
        with path.open("xb") as saved:
            shutil.copyfileobj(content, saved, 1 << 20)
        return str(path)
