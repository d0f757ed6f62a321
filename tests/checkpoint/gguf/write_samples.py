"""Writes the samples in this folder with the gguf package, which the format's makers publish.

Run it with `pip install gguf` and no arguments. The stored samples are from version 0.19.0.
types.txt lists what the package's own reader finds in types.gguf.
"""

from pathlib import Path

import numpy as np
from gguf import GGML_QUANT_SIZES, GGUFEndian, GGUFReader, GGUFValueType, GGUFWriter

HERE = Path(__file__).resolve().parent
NUMBERS = {
    "u8": (GGUFValueType.UINT8, 255),
    "i8": (GGUFValueType.INT8, -128),
    "u16": (GGUFValueType.UINT16, 65535),
    "i16": (GGUFValueType.INT16, -32768),
    "u32": (GGUFValueType.UINT32, 2**32 - 1),
    "i32": (GGUFValueType.INT32, -(2**31)),
    "u64": (GGUFValueType.UINT64, 2**64 - 1),
    "i64": (GGUFValueType.INT64, -(2**63)),
    "f32": (GGUFValueType.FLOAT32, 0.15625),
    "f64": (GGUFValueType.FLOAT64, 0.1),
    "bool": (GGUFValueType.BOOL, True),
}


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_types():
    """Two rows of three blocks for each type. Byte i of type n is (n + i) % 251."""
    writer = GGUFWriter(HERE / "types.gguf", "sample")
    for kind, (_, size) in GGML_QUANT_SIZES.items():
        blocks = 6 if kind.name == "Q8_1" else 3  # enough for its wrong size to show
        data = (np.arange(2 * blocks * size) + kind.value) % 251
        writer.add_tensor(kind.name, data.astype(np.uint8).reshape(2, -1), raw_dtype=kind)
    finish(writer)
    with open(HERE / "types.txt", "w") as listing:
        for tensor in GGUFReader(HERE / "types.gguf").tensors:
            kind = tensor.tensor_type
            place = (tensor.data_offset, tensor.n_bytes)
            print(kind.name, kind.value, *GGML_QUANT_SIZES[kind], *place, file=listing)


def write_metadata():
    writer = GGUFWriter(HERE / "metadata.gguf", "sample")
    for name, (kind, value) in NUMBERS.items():
        writer.add_key_value(name, value, kind)
        writer.add_key_value(f"{name}s", [0, value], GGUFValueType.ARRAY, sub_type=kind)
    writer.add_string("text", "caf\N{LATIN SMALL LETTER E WITH ACUTE}\0!")
    writer.add_array("tokens", ["<s>", "", "\0", "the"])
    writer.add_array("nested", [[1, 2, 3], ["a"], [[4.5]]])
    finish(writer)


def write_model(name, alignment=None, **options):
    """Tensor n is 2 x 3 x 5 floats that count up from 100 n."""
    writer = GGUFWriter(HERE / f"{name}.gguf", "sample", **options)
    if alignment:
        writer.add_custom_alignment(alignment)
    for n in range(3):
        writer.add_tensor(f"t{n}", np.arange(30, dtype=np.float32).reshape(2, 3, 5) + 100 * n)
    finish(writer)


if __name__ == "__main__":
    write_types()
    write_metadata()
    write_model("aligned", alignment=512)
    write_model("big-endian", endianess=GGUFEndian.BIG)
    write_model("split", split_max_tensors=2, small_first_shard=True)
    write_model("wide", alignment=256, split_max_tensors=2)
    write_model("narrow", alignment=8, split_max_tensors=1)
