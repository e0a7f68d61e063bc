"The project's public address, which settings.ini alone holds. A page installs from the folder until there is one."

import re
from configparser import ConfigParser
from pathlib import Path

SETTINGS = Path(__file__).resolve().parent.parent / "settings.ini"


def with_address(text: str) -> str:
    "`text` with its install lines starting from the address, if there is one."
    settings = ConfigParser(interpolation=None)
    settings.read(SETTINGS, encoding="utf-8")
    if not (url := settings["package"]["url"]):
        return text
    text = re.sub(
        r"In the project's folder, with (.*\n\n```sh\n)",
        lambda found: f"With {found[1]}git clone {url} acat-ascm\ncd acat-ascm\n",
        text,
    )
    text = re.sub(r"Upload the project's folder as `acat-ascm`\.\s", "", text)
    return re.sub(r'"\./(acat-ascm\[[\w,]+\])"', lambda found: f'"{found[1]} @ git+{url}"', text)
