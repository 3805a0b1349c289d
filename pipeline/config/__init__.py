"""The config: read from YAML or a mapping, validated once, then frozen."""

from pipeline.config.resolve import LoadedConfig
from pipeline.config.settings import Config
from pipeline.config.sources import config_for_prediction, load_config

__all__ = ["Config", "LoadedConfig", "config_for_prediction", "load_config"]
