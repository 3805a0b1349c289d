"""From tables to numeric blocks: stage, split, survey, encode."""
