import json

from benchmarks.zoo import data

PACKAGES = ["transformers==4.57.1"]
_WEIGHTS = """import npu_device, transformers
model = transformers.TFBertModel(transformers.BertConfig(55, 24, 1, 2, 32))
model(model.dummy_inputs)
model.save_pretrained("bert-base-uncased")"""


def prepare() -> str:
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *(f"w{i}" for i in range(50))]
    data.lines("bert-base-uncased/vocab.txt", words)
    question = {"question": "w1 w2", "answers": [{"text": "w3", "answer_start": 0}]}
    paragraphs = [{"context": f"w3 {data.sentence()}", "qas": [question]} for _ in range(8)]
    for name in ("train.json", "eval.json"):
        data.lines(name, [json.dumps({"data": [{"paragraphs": paragraphs}]})])
    return (
        f"export HF_HUB_OFFLINE=1 HF_HUB_DISABLE_TELEMETRY=1 USE_TORCH=0; python3 -c '{_WEIGHTS}' "
        "&& python3 text_extraction_with_bert.py --epochs=1 --batch_size=2 --part_steps=0"
    )
