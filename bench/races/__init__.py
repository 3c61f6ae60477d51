"""Each module here lists one family's `RACES`. Importing one must not import a peer."""

import pkgutil
from importlib import import_module

RACES = {
    race.name: race
    for module in pkgutil.iter_modules(__path__)
    for race in getattr(import_module(f"{__name__}.{module.name}"), "RACES", [])
}
