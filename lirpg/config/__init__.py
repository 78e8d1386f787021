"""What a run is asked to do: the schema, presets, files and command-line overrides."""

from lirpg.config.loading import load_config, presets, shipped_configs
from lirpg.config.overrides import flatten, parse_overrides
from lirpg.config.schema import Config
from lirpg.config.settings import group_name, settings
from lirpg.config.yaml_io import dump_yaml, read_yaml

__all__ = [
    "Config",
    "dump_yaml",
    "flatten",
    "group_name",
    "load_config",
    "parse_overrides",
    "presets",
    "read_yaml",
    "settings",
    "shipped_configs",
]
