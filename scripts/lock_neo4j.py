"""Rewrites the list of jars that make up the local Neo4j. Needs Maven.

Usage: python scripts/lock_neo4j.py NEO4J_VERSION BROWSER_VERSION
"""

import hashlib
import subprocess
import sys
import tempfile
from pathlib import Path

LOCK = Path(__file__).parent.parent / "nistor/store/local/neo4j.lock"
POM = """<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>nistor</groupId><artifactId>lock</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.neo4j</groupId><artifactId>neo4j</artifactId><version>{}</version>
    </dependency>
    <dependency>
      <groupId>org.neo4j.client</groupId><artifactId>neo4j-browser</artifactId><version>{}</version>
    </dependency>
  </dependencies>
</project>"""


def lock_line(jar: Path, repository: Path) -> str:
    *group, artifact, version, _ = jar.relative_to(repository).parts
    classifier = jar.stem.removeprefix(f"{artifact}-{version}").removeprefix("-")
    data = jar.read_bytes()
    coordinate = f"{'.'.join(group)}:{artifact}:{version}:{classifier}".rstrip(":")
    return f"{coordinate} {len(data)} {hashlib.sha256(data).hexdigest()}\n"


def main(neo4j: str, browser: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        repository = Path(folder, "jars")
        Path(folder, "pom.xml").write_text(POM.format(neo4j, browser))
        maven = ["mvn", "-B", "-q", "--strict-checksums", "dependency:copy-dependencies"]
        options = ["includeScope=runtime", "mdep.useRepositoryLayout=true", "outputDirectory=jars"]
        subprocess.run([*maven, *(f"-D{option}" for option in options)], cwd=folder, check=True)
        lines = sorted(lock_line(jar, repository) for jar in repository.rglob("*.jar"))
    header = "# From scripts/lock_neo4j.py: group:artifact:version[:classifier] bytes sha256\n"
    LOCK.write_text(header + "".join(lines))
    print(f"locked {len(lines)} jars")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
