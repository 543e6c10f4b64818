"""Writes the tiny models in `models/`, and in `reference.json` what sentence-transformers makes of
some texts with them and with MiniLM. It needs that package: `python reference.py`."""

import json
import shutil
import string
import tempfile
from pathlib import Path

import torch
import transformers
from sentence_transformers import SentenceTransformer
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

HERE = Path(__file__).parent
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = [
    "A cat sat.",
    "A dog ran.",
    "  Hvor varmt er det i Århus?\r\n",
    "東京の天気 🌧 [SEP] fn main() {}",
    "\u200b",
    " ".join(f"Order {number} was sent late." for number in range(70)),
]
# The type of model, its pooling, whether it normalises, and its prompts.
TINY = [
    ("bert", "mean_tokens", True, {"query": "query: ", "document": "passage: "}),
    ("xlm-roberta", "cls_token", False, {}),
    ("mpnet", "max_tokens", True, {}),
    ("distilbert", "lasttoken", False, {}),
]


def write(path: Path, value: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, ensure_ascii=False) + "\n")


def tiny(kind: str, pooling: str, normalises: bool, prompts: dict[str, str]) -> Path:
    folder = HERE / "models" / kind
    shutil.rmtree(folder, ignore_errors=True)
    letters = string.ascii_lowercase + string.digits
    words = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", *letters, *(f"##{it}" for it in letters), *".:?"]
    tokenizer = Tokenizer(models.WordPiece({word: at for at, word in enumerate(words)}, unk_token="[UNK]"))
    tokenizer.add_special_tokens(words[:4])
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 0))

    inner = {"hidden_dim" if kind == "distilbert" else "intermediate_size": 12}
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=len(words), hidden_size=8, num_attention_heads=2, num_hidden_layers=2,
        max_position_embeddings=160, pad_token_id=1, **inner,
    )
    torch.manual_seed(1)
    network = transformers.AutoModel.from_config(config)
    for weights in network.parameters():
        torch.nn.init.normal_(weights, std=0.7)
    with tempfile.TemporaryDirectory() as saved:
        network.save_pretrained(saved)
        write(folder / "config.json", json.loads(Path(saved, "config.json").read_text()))
        shutil.copy(Path(saved, "model.safetensors"), folder)

    write(folder / "tokenizer.json", json.loads(tokenizer.to_str()))
    write(folder / "tokenizer_config.json", {
        "tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "[PAD]", "model_input_names": ["input_ids", "attention_mask"],
    })
    write(folder / "sentence_bert_config.json", {"max_seq_length": 150})
    modes = {f"pooling_mode_{mode}": mode == pooling for _, mode, _, _ in TINY}
    write(folder / "1_Pooling/config.json", {"word_embedding_dimension": 8, **modes})
    parts = [("", "Transformer"), ("1_Pooling", "Pooling"), ("2_Normalize", "Normalize")][: 2 + normalises]
    write(folder / "modules.json", [
        {"idx": at, "name": str(at), "path": path, "type": f"sentence_transformers.models.{name}"}
        for at, (path, name) in enumerate(parts)
    ])
    if prompts:
        write(folder / "config_sentence_transformers.json", {"prompts": prompts})
    return folder


def starts(source: str) -> dict[str, list[list[float]]]:
    """The first eight values of each vector."""
    model = SentenceTransformer(source, device="cpu")
    return {
        kind: [[round(float(value), 6) for value in vector[:8]] for vector in encode(TEXTS)]
        for kind, encode in [("document", model.encode_document), ("query", model.encode_query)]
    }


vectors = {row[0]: starts(str(tiny(*row))) for row in TINY} | {MINILM: starts(MINILM)}
write(HERE / "reference.json", {"texts": TEXTS, "vectors": vectors})
