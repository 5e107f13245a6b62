"""A folder of photos with its labels, its models and their workers."""

from collections.abc import Sequence
from pathlib import Path

from .assistant import Assistant
from .background import Background
from .edits import Edit
from .exports import Exporter
from .label_store import LabelStore
from .labels import Labels
from .learners import Learners
from .lessons import Lessons
from .models import Models
from .photos import Photos
from .start import Source, start_from


class Workspace:
    """All that stands behind the page. Its workers run from `start` to the end of a ``with``.

    Args:
        folder: Of the photos.
        out: For the labels and the exports. Default: a folder beside the photos'.
        sources: Earlier work to start from.
        learners: The models.
    """

    def __init__(
        self, folder: Path, out: Path | None, sources: Sequence[Source], learners: Learners
    ) -> None:
        self.photos = Photos(folder)
        self.store = LabelStore(out or Path(f"{self.photos.folder}-labels"), self.photos)
        try:
            start = start_from(sources, self.store, self.photos)
            if start.class_file:
                learners.follow(start.class_file)
        except BaseException:
            self.store.close()
            raise
        self.models = Models(learners, Lessons(self.photos, start.examples))
        self.assistant = Assistant(self.photos, self.store, self.models)
        exporter = Exporter(self.store.folder, self.photos)
        self.background = Background(self.store, self.models, self.assistant, exporter, start)

    def __enter__(self) -> Workspace:
        return self

    def start(self) -> None:
        self.assistant.start()
        self.background.start()

    def __exit__(self, *error: object) -> None:
        self.background.close()
        self.assistant.close()
        self.store.close()

    def edit(self, edit: Edit) -> tuple[Labels, Edit]:
        """As `LabelStore.edit`, and the models hear of it."""
        edited = self.store.edit(edit)
        self.assistant.wake()
        self.background.wake()
        return edited
