import re
from pathlib import Path

from benchmarks.zoo import data


def prepare() -> str:
    script = Path("word2vec_chinese.py").read_text("utf-8")
    watched = re.findall(r"'(\w+)'", re.findall(r"\nvalid_word = (.*)", script)[0])
    data.lines("cnews/cnews.val.txt", [*watched, *(f"w{word}" for word in range(50_000))])
    return "python word2vec_chinese.py --dataset_dir=cnews 30"
