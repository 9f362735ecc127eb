"""timm's name for each convolution and batch norm of a keras.applications network."""

import re
from collections.abc import Callable

_EFFICIENTNET_ENDS = {
    "stem_conv": "conv_stem",
    "stem_bn": "bn1",
    "top_conv": "conv_head",
    "top_bn": "bn2",
}
_MOBILENET_ENDS = {
    "Conv1": "conv_stem",
    "bn_Conv1": "bn1",
    "Conv_1": "conv_head",
    "Conv_1_bn": "bn2",
}
# Where each of MobileNetV2's stages starts, in Keras's numbering of its blocks.
_MOBILENET_STAGES = (0, 1, 3, 6, 10, 13, 16)
# An inverted residual block's layers, by EfficientNet's names and by MobileNetV2's.
_PARTS = (
    ("expand_conv", "expand"),
    ("expand_bn", "expand_BN"),
    ("dwconv", "depthwise"),
    ("bn", "depthwise_BN"),
    ("project_conv", "project"),
    ("project_bn", "project_BN"),
)
_IN_LATER_STAGES = ("conv_pw", "bn1", "conv_dw", "bn2", "conv_pwl", "bn3")
_IN_FIRST_STAGE = ("", "", "conv_dw", "bn1", "conv_pw", "bn2")  # It has no expansion.

_BRANCHES_A = "1x1 5x5_1 5x5_2 3x3dbl_1 3x3dbl_2 3x3dbl_3 _pool"
_BRANCHES_C = "1x1 7x7_1 7x7_2 7x7_3 7x7dbl_1 7x7dbl_2 7x7dbl_3 7x7dbl_4 7x7dbl_5 _pool"
_BRANCHES_E = "1x1 3x3_1 3x3_2a 3x3_2b 3x3dbl_1 3x3dbl_2 3x3dbl_3a 3x3dbl_3b _pool"
_INCEPTION_BLOCKS = {
    **dict.fromkeys(("5b", "5c", "5d"), _BRANCHES_A),
    "6a": "3x3 3x3dbl_1 3x3dbl_2 3x3dbl_3",
    **dict.fromkeys(("6b", "6c", "6d", "6e"), _BRANCHES_C),
    "7a": "3x3_1 3x3_2 7x7x3_1 7x7x3_2 7x7x3_3 7x7x3_4",
    **dict.fromkeys(("7b", "7c"), _BRANCHES_E),
}
_INCEPTION_UNITS = [
    *(f"Conv2d_{stem}" for stem in ("1a_3x3", "2a_3x3", "2b_3x3", "3b_1x1", "4a_3x3")),
    *(f"Mixed_{n}.branch{b}" for n, each in _INCEPTION_BLOCKS.items() for b in each.split()),
]


def _layer_by_layer(rule: Callable[[str], str]) -> Callable[[list[str]], dict[str, str]]:
    return lambda layers: {name: rule(name) for name in layers}


def vgg(layers: list[str]) -> dict[str, str]:
    """Each convolution is followed by a ReLU, and each block by a pooling."""
    return {n: f"features.{2 * i + int(n[5]) - 1}" for i, n in enumerate(sorted(layers))}


@_layer_by_layer
def efficientnet(name: str) -> str:
    if in_block := re.fullmatch(r"block(\d)([a-z])_(.+)", name):
        stage, repeat, part = in_block.groups()
        return _inverted_residual(int(stage) - 1, ord(repeat) - ord("a"), part)
    return _EFFICIENTNET_ENDS[name]


@_layer_by_layer
def mobilenet(name: str) -> str:
    if in_block := re.fullmatch(r"(?:block_(\d+)|expanded_conv)_(.+)", name):
        block = int(in_block[1] or 0)
        stage = sum(start <= block for start in _MOBILENET_STAGES) - 1
        return _inverted_residual(stage, block - _MOBILENET_STAGES[stage], in_block[2])
    return _MOBILENET_ENDS[name]


def _inverted_residual(stage: int, repeat: int, part: str) -> str:
    names = _IN_LATER_STAGES if stage else _IN_FIRST_STAGE
    known = {each: name for both, name in zip(_PARTS, names, strict=True) for each in both}
    return f"blocks.{stage}.{repeat}.{known.get(part) or part.replace('se_', 'se.conv_')}"


@_layer_by_layer
def resnet(name: str) -> str:
    if in_block := re.fullmatch(r"conv(\d)_block(\d)_(\d)_(conv|bn)", name):
        stage, block, number, kind = in_block.groups()
        part = f"downsample.{int(kind == 'bn')}" if number == "0" else f"{kind}{number}"
        return f"layer{int(stage) - 1}.{int(block) - 1}.{part}"
    return {"conv1_conv": "conv1", "conv1_bn": "bn1"}[name]


@_layer_by_layer
def densenet(name: str) -> str:
    if in_block := re.fullmatch(r"conv(\d)_block(\d+)_(\d)_(conv|bn)", name):
        stage, layer, number, kind = in_block.groups()
        part = f"norm{int(number) + 1}" if kind == "bn" else f"conv{number}"
        return f"features.denseblock{int(stage) - 1}.denselayer{layer}.{part}"
    if between := re.fullmatch(r"pool(\d)_(conv|bn)", name):
        return f"features.transition{int(between[1]) - 1}.{between[2].replace('bn', 'norm')}"
    return "features." + {"conv1_conv": "conv0", "conv1_bn": "norm0", "bn": "norm5"}[name]


def inception(layers: list[str]) -> dict[str, str]:
    """Keras numbers these layers as it makes them, which is in timm's order."""
    names: dict[str, str] = {}
    for prefix, part in ("conv2d", "conv"), ("batch_normalization", "bn"):
        made = sorted((n for n in layers if n.startswith(prefix)), key=lambda n: (len(n), n))
        names |= {n: f"{unit}.{part}" for n, unit in zip(made, _INCEPTION_UNITS, strict=True)}
    return names
