"""Images and audio, decoded ahead of training."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tensormill import Batch, Columns, Field, Item, ItemError, Pipeline, Refused, Stage, sources, timed
from tensormill.media.drawing import DRAWING
from tensormill.media.listing import FolderListing, ManifestListing, columns_of
from tensormill.media.settings import MediaSettings
from tensormill.media.shard_samples import ShardSamples

if TYPE_CHECKING:
    from tensormill.media.audio.rows import AudioRows
    from tensormill.media.image.rows import ImageRows
    from tensormill.toolkit import Dataset, StoredDataset


class Media(Pipeline):
    """Images and audio, decoded ahead of training."""

    name = "media"
    drawing = DRAWING
    Settings = MediaSettings
    settings: MediaSettings

    def check(self) -> None:
        settings = self.settings
        self._kind = _kind_of(settings)
        self.batch_size = self._kind.batch_size
        self._listing: ManifestListing | FolderListing
        if self._from_samples:
            if (settings.manifest, settings.inputs) != (None, None):
                raise Refused("--samples goes in place of --manifest and --inputs.")
            self._samples = ShardSamples(settings.kind, settings.folders)
            self.source, self._listed_fields = sources.samples(settings.samples or ""), self._samples.fields
            self._kind.look_at(None)
            return
        if settings.manifest is not None and settings.inputs is None:
            if settings.folders is not None:
                raise Refused("--folders is for --inputs and --samples. Give a manifest label and split columns.")
            self._listing = ManifestListing(settings.manifest, settings.dialect, self._kind.names)
        elif settings.inputs and settings.manifest is None:
            self._listing = FolderListing(settings.inputs, settings.kind, settings.folders)
        else:
            raise Refused("give either --manifest, a table with a path column, or --inputs, a folder, or --samples.")
        self._listed_fields = self._listing.fields
        self._kind.look_at(path for item in self.items() for path in item.files)

    @property
    def _from_samples(self) -> bool:
        """In a subclass, a user's own setting of that name keeps its own meaning."""
        own = {one.name: one for one in fields(self.settings)}.get("samples")
        return own in fields(MediaSettings) and self.settings.samples is not None

    def __getstate__(self) -> dict[str, Any]:
        """Workers get their items one task at a time, and need no list of them."""
        return {name: value for name, value in vars(self).items() if name != "_listing"}

    def items(self) -> Iterable[Item]:
        return self._listing.items()

    def schema(self) -> Mapping[str, Field]:
        return self._kind.fields() | self._listed_fields

    def stages(self) -> Sequence[Stage]:
        """Table settings are not among them: what they change shows in the items. So does --folders, for files."""
        made_with = {"kind": self.settings.kind, "(version)": self.version, **self._kind.made_with()}
        if self._from_samples and self.settings.folders is not None:
            made_with["folders"] = self.settings.folders
        return [Stage(self.name, made_with)]

    def info(self) -> Mapping[str, Any]:
        return {"kind": self.settings.kind, **self._kind.info()}

    def setup(self) -> None:
        self._kind.setup()

    def process_batch(self, batch: Batch) -> Columns:
        """An item's cells travel with it and are taken only if its file decodes, so they cannot reach another row."""
        rows, cells, rejected = [], [], {}
        with timed("decode"):
            for place, item in enumerate(batch):
                try:
                    content, own = self._content_and_cells(item)
                    rows.append(self._kind.row(content))
                    cells.append(own)
                except ItemError as error:
                    rejected[place] = error
        decoded = {name: [row[name] for row in rows] for name in self._kind.names}
        return Columns(decoded | columns_of(cells, self._listed_fields), rejected)

    def _content_and_cells(self, item: Item) -> tuple[Path | bytes, Any]:
        if item.files:
            return item.files[0], item.value
        if isinstance(item.value, str):
            raise ItemError(item.value)
        return self._samples.content_and_cells(item)

    def usual_exports(self) -> Sequence[str]:
        return ("npz", "hdf5")

    def remarks(self, stored: "StoredDataset") -> Iterable[str]:
        if self._from_samples:
            return [*self._samples.remarks(stored), *self._kind.remarks(stored, None)]
        return self._kind.remarks(stored, self.items())

    @classmethod
    def open(cls, stored: "StoredDataset", **options: Any) -> "Dataset":
        from tensormill.media.dataset import MediaDataset

        return MediaDataset(stored, **options)


def _kind_of(settings: MediaSettings) -> "ImageRows | AudioRows":
    """Only its own codec is imported."""
    if settings.kind == "image":
        from tensormill.media.image.rows import ImageRows

        return ImageRows(settings.decoder_options())
    from tensormill.media.audio.rows import AudioRows

    return AudioRows(settings.decoder_options())
