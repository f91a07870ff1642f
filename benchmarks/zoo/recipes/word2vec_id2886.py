import shutil

from matplotlib.font_manager import findfont

from benchmarks.zoo import data

SESSIONS = True


def prepare() -> str:
    named = ["城市", "记者", "体育", "教练", "足球", "赛季", "奥运会", "丑闻", "足协"]
    data.lines("cnews/cnews.val.txt", [*named * 2, *(f"w{i}" for i in range(50_000))])
    shutil.copy(findfont("DejaVu Sans"), "cnews/SIMSUN.TTC")
    return "python3 word2vec_chinese.py --step=4"
