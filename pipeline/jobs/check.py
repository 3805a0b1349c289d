"""`check`: would this config run on this data, and what would become of each column?"""

from pipeline.config import LoadedConfig
from pipeline.inputs import open_source
from pipeline.jobs.clustering import require_centroid_width
from pipeline.jobs.glance import glance


def check(settings: LoadedConfig) -> list[str]:
    config = settings.config
    with settings.locating():
        source = open_source(config.input, skip=[config.output.dir])
        roles, rows, is_whole = glance(source, config)
        if isinstance(config.kmeans.init, tuple):
            require_centroid_width(config.kmeans.init, {name: len(rows.slots.get(name, ())) for name in roles.features})
    width = min(max(map(len, roles.uses)), 40)
    seen = f"{'all' if is_whole else 'the first'} {len(rows):,} rows"
    return [
        *source.notes,
        *rows.notes,
        *(f"{name:{width}}  {use.role:8} {use.reason}" for name, use in roles.uses.items()),
        f"The config is valid, and fits {seen}.",
    ]
