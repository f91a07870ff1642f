from benchmarks.zoo import data


def prepare() -> str:
    data.image("voc/JPEGImages/0.jpg", 64, 64, 3)
    box = "<bndbox><xmin>8</xmin><ymin>8</ymin><xmax>40</xmax><ymax>40</ymax></bndbox>"
    annotation = f"<annotation><object><name>cat</name>{box}</object></annotation>"
    data.lines("voc/Annotations/0.xml", [annotation])
    data.lines("voc/ImageSets/Main/trainval.txt", [0])
    return "python train.py --data_dir=voc --batch_size=1 --max_iter=2"
