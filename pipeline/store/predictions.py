"""The folder that `predict` writes to, which the user may keep other files in."""

from contextlib import AbstractContextManager

from pipeline.errors import ConfigError
from pipeline.file_names import PREDICTION_FILES, REPLACING, REPORT
from pipeline.store.draft import Draft
from pipeline.store.folder import Folder, own_report
from pipeline.store.place import storage_errors
from pipeline.store.run_ids import new_run_id
from pipeline.store.store import Store


class PredictionStore(Store):
    def draft(self) -> AbstractContextManager[Draft]:
        """A prediction to write and publish. Leaving the context removes whatever was not published."""
        with storage_errors("write to", self.place):
            if self.place.info().is_file:
                raise ConfigError(f"{self.place} is a file. Give --out a folder.")
            self._refuse_foreign_files()
        return self._draft(new_run_id(), whole=True)

    def publish(self, draft: Draft) -> Folder:
        workspace = self._workspaces[draft.run_id]
        with storage_errors("publish to", self.place):
            if not workspace.become_output():
                with workspace.exclusive():
                    self._refuse_foreign_files()
                    workspace.replace_files()
        return Folder(self.place)

    def _refuse_foreign_files(self) -> None:
        # Looks twice: an overlapping predict may end its swap between our looks at the report and the marker.
        if self._foreign_file() and (name := self._foreign_file()):
            raise ConfigError(f"{self.place / name} is not from an earlier predict. Move it, or choose another --out.")

    def _foreign_file(self) -> str | None:
        present = [name for name in PREDICTION_FILES if (self.place / name).exists()]
        if not present or own_report(self.place, "prediction"):
            return None
        is_mid_swap = (self.place / REPLACING).exists() and not (self.place / REPORT).exists()
        return None if is_mid_swap else present[0]
