"""Downloads the jars in neo4j.lock. They are GPLv3, so Nistor does not ship them."""

import hashlib
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from filelock import FileLock
from msgspec import Struct
lazy import tenacity
lazy from jgo.maven import MavenContext
lazy from rich.console import Console
lazy from rich.progress import BarColumn, DownloadColumn, Progress

from nistor.errors import UnavailableError

_LOCK = Path(__file__).with_name("neo4j.lock")
_ATTEMPTS = 4


class Jar(Struct, frozen=True):
    group: str
    artifact: str
    version: str
    classifier: str
    size: int
    sha256: str

    @property
    def file_name(self) -> str:
        parts = (self.group, self.artifact, self.version, self.classifier)
        return f"{'-'.join(filter(None, parts))}.jar"


def locked_jars() -> list[Jar]:
    jars = []
    for line in _LOCK.read_text("utf-8").splitlines():
        if not line.startswith("#"):
            coordinate, size, sha256 = line.split()
            group, artifact, version, classifier, *_ = f"{coordinate}:".split(":")
            jars.append(Jar(group, artifact, version, classifier, int(size), sha256))
    return jars


def get_locked_version() -> str:
    return next(j.version for j in locked_jars() if (j.group, j.artifact) == ("org.neo4j", "neo4j"))


def ensure_jars(jars: list[Jar], cache: Path, mirror: str | None) -> Path:
    """The folder that holds these jars and no others, each checked against its SHA-256."""
    name = hashlib.sha256("".join(jar.sha256 for jar in jars).encode()).hexdigest()[:12]
    folder = cache / f"neo4j-{name}"
    folder.mkdir(parents=True, exist_ok=True)
    if not all(_is_intact(jar, folder / jar.file_name) for jar in jars):
        with FileLock(folder / "download.lock"):
            missing = [jar for jar in jars if not _is_intact(jar, folder / jar.file_name)]
            _download_all(missing, folder, mirror)
    return folder


def _is_intact(jar: Jar, path: Path) -> bool:
    return path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == jar.sha256


def _download_all(jars: list[Jar], folder: Path, mirror: str | None) -> None:
    if not jars:
        return
    console = Console(stderr=True)
    total = sum(jar.size for jar in jars)
    console.print(f"Downloading Neo4j Community ({total / 1e6:.0f} MB), once.", highlight=False)
    pool = ThreadPoolExecutor(8)
    try:
        with Progress(BarColumn(), DownloadColumn(), console=console, transient=True) as progress:
            bar = progress.add_task("", total=total)
            downloads = {pool.submit(_download, jar, folder, mirror): jar for jar in jars}
            for download in as_completed(downloads):
                download.result()
                progress.advance(bar, downloads[download].size)
    finally:
        pool.shutdown(cancel_futures=True)


def _download(jar: Jar, folder: Path, mirror: str | None) -> None:
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type((OSError, RuntimeError)),
        stop=tenacity.stop_after_attempt(_ATTEMPTS),
        wait=tenacity.wait_exponential(0.5),
        reraise=True,
    )
    try:
        retrying(_download_once, jar, folder, mirror)
    except (OSError, RuntimeError) as error:
        cause = re.sub(r"//[^/\s]*@", "//", str(error))  # a mirror's password
        raise UnavailableError(
            f"could not download {jar.file_name}: {cause}\n"
            "Try again, or set NISTOR_MAVEN_MIRROR to a Maven repository that you can reach."
        ) from None


def _download_once(jar: Jar, folder: Path, mirror: str | None) -> None:
    # jgo writes in place and only warns of a bad checksum, so it gets a directory of its own.
    with tempfile.TemporaryDirectory(dir=folder) as staging:
        repositories = {"central": mirror} if mirror else None
        maven = MavenContext(repo_cache=Path(staging), remote_repos=repositories, timeout=60)
        component = maven.project(jar.group, jar.artifact).at_version(jar.version)
        path = component.artifact(classifier=jar.classifier).resolve()
        if not _is_intact(jar, path):
            raise OSError("its SHA-256 is not the pinned one")
        path.replace(folder / jar.file_name)
