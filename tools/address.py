"The project's public address, which settings.ini alone holds."

from configparser import ConfigParser
from pathlib import Path

PLACEHOLDER = "<repository-url>"
SETTINGS = Path(__file__).resolve().parent.parent / "settings.ini"


def with_address(text: str) -> str:
    "`text` with the address in place of the placeholder, once there is one."
    settings = ConfigParser(interpolation=None)
    settings.read(SETTINGS, encoding="utf-8")
    return text.replace(PLACEHOLDER, settings["package"]["url"] or PLACEHOLDER)
