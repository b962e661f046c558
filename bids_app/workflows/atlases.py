"""The atlas that `--atlas` names: checked quickly, built once, and kept in the work folder."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from behaviour.problems import ExitCode, refuse
from bids_app import atlas
from bids_app.workflows.cache import Stored, fingerprint, store

DEFAULT = "published"


@dataclass(frozen=True)
class AtlasSource:
    """`choice` is `published`, `builtin` or an absolute folder."""

    choice: str
    space: str
    files: tuple[Path, ...]

    def location(self, work_dir: Path) -> "Stored[atlas.Atlas]":
        return Stored(work_dir / "atlas" / f"{fingerprint(self)}.pkl")

    def build(self, work_dir: Path) -> "atlas.Atlas":
        """The atlas, which is then at its `location`."""
        location = self.location(work_dir)
        if not location.path.is_file():
            store(location.path, self._build())
        return location.load()

    def _build(self) -> "atlas.Atlas":
        if self.choice == "builtin":
            return atlas.builtin_atlas()
        if self.choice == "published":
            return atlas.published_atlas(atlas.data_dir())
        return atlas.custom_atlas(Path(self.choice), atlas.data_dir())


def find_atlas(choice: str | None) -> AtlasSource:
    if choice == "builtin":
        return AtlasSource(choice, atlas.BUILTIN_SPACE, ())
    if choice in (None, DEFAULT):
        return AtlasSource(
            DEFAULT, atlas.PUBLISHED_SPACE, tuple(atlas.fetch_published(atlas.data_dir()))
        )
    folder = Path(choice).resolve()
    if not folder.is_dir():
        remedy = "Give --atlas as `published`, `builtin` or a folder of masks."
        raise refuse("There is no such atlas folder.", remedy, folder, ExitCode.MISSING_INPUT)
    return AtlasSource(str(folder), *atlas.check_custom(folder, atlas.data_dir()))


def identity(built: "atlas.Atlas") -> str:
    """Equal for equal atlases, wherever their files lie."""
    digest = hashlib.sha256(repr(built.nuclei).encode())
    for name, voxels in built.rois.items():
        digest.update(name.encode() + voxels.astype("<i8").tobytes())
    return f"{built.name} {built.space} {digest.hexdigest()[:12]}"
