"""Unpacks zip and tar archives into a scratch folder.

Members are saved under numbers, so no name in an archive is ever used as a path.
"""

import itertools
import lzma
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from digitlab.data.files import is_hidden, printable, shared_start
from digitlab.data.readers.source import MAX_BYTES, DataError, DataFile
from digitlab.settings.spec import MAX_IMAGES

SUFFIXES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
UTF8_FLAG = 0x800
DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, ValueError)


def is_tar(start: bytes) -> bool:
    return start[257:262] == b"ustar"


def zip_members(file: DataFile) -> list[str]:
    try:
        with file.opened() as stream, zipfile.ZipFile(stream) as archive:
            return archive.namelist()
    except (*DAMAGE, NotImplementedError) as error:
        raise file.damaged(error) from error


def _name_in_zip(member: zipfile.ZipInfo) -> str:
    """Return a member's name as UTF-8, which Linux and macOS write without setting the flag."""
    # From Python 3.12 on, zipfile may have found the true name in an extra field.
    is_corrected = member.filename != zipfile.ZipInfo(member.orig_filename).filename
    if member.flag_bits & UTF8_FLAG or is_corrected:
        return member.filename
    return member.filename.encode("cp437").decode("utf-8", "surrogateescape")


def _path_parts(name: str) -> tuple[str, ...]:
    return PurePosixPath(printable(name.replace("\\", "/").lstrip("/"))).parts


class Unpacker:
    """Unpacks the archives of one data set, which all count toward the same limits."""

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.links: list[str] = []  # are never followed
        self._wrappers: list[str] = []  # for each archive, the folders that hold all of it
        self._bytes = self._members = 0
        self._numbers = itertools.count()

    def unpack(self, archive: DataFile, folders: tuple[str, ...], within: str) -> list[DataFile]:
        """Unpack an archive, and return its files as if they lay in these folders."""
        found, earlier_links = [], len(self.links)
        members = self._in_tar if is_tar(archive.start()) else self._in_zip
        try:
            for name, content in members(archive):
                parts = _path_parts(name)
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
            raise archive.damaged(error) from error
        paths = [file.folders[len(folders) :] for file in found]
        paths += [tuple(link.split("/")[:-1]) for link in self.links[earlier_links:]]
        if wrapper := shared_start(paths):
            self._wrappers.append("/".join(wrapper))
        return found

    def without_wrappers(self, text: str) -> str:
        """Strip an archive's common top folders from the paths in a text.

        An archive that was packed from an absolute path repeats its maker's home folder.
        """
        for wrapper in sorted(self._wrappers, key=len, reverse=True):
            text = re.sub(rf"(?<![^ /]){re.escape(wrapper)}/(?=.)", "", text)
        return text

    def _in_zip(self, file: DataFile) -> Iterator[tuple[str, IO[bytes]]]:
        with file.opened() as stream, zipfile.ZipFile(stream) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            # zipfile reads no more of a member than the size that it declares.
            self._count(file, len(members), sum(member.file_size for member in members))
            for member in members:
                with archive.open(member) as content:
                    yield _name_in_zip(member), content

    def _in_tar(self, file: DataFile) -> Iterator[tuple[str, IO[bytes]]]:
        with (
            file.opened() as stream,
            tarfile.open(fileobj=stream, mode="r|", encoding="utf-8") as archive,
        ):
            for member in archive:
                self._count(file, 1, member.size)
                if member.isfile() and (content := archive.extractfile(member)):
                    yield member.name, content
                elif not member.isdir():
                    self.links.append("/".join(_path_parts(member.name)))
            # tarfile misses a truncation between members, so read on to the checksum.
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
