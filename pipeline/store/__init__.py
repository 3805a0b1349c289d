"""Where runs and predictions live, on disk or in S3. Knows files and folders, and nothing of clustering."""

from pipeline.store.draft import Draft
from pipeline.store.folder import Folder, FolderGone
from pipeline.store.locks import scratch_folder
from pipeline.store.predictions import PredictionStore
from pipeline.store.runs import RunStore, open_folder

__all__ = ["Draft", "Folder", "FolderGone", "PredictionStore", "RunStore", "open_folder", "scratch_folder"]
