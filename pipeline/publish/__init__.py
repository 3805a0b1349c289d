"""The files of a run folder: writing them, and reading them back."""
