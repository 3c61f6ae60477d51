import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "spam.md"


def test_the_manuals_filters_on_real_messages(data_file, monkeypatch):
    monkeypatch.chdir(data_file("SMSSpamCollection").parent)
    names = {}
    for example in re.findall(r"```py(?:thon)?\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL):
        exec(example, names)
    for name, model in names["filters"].items():
        assert model.score(names["test"], names["truth"]) > 0.96, name
