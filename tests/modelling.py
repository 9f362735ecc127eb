"""Helpers for the tests that need TensorFlow: small ensembles, features and trainings."""

import functools
import hashlib

import numpy as np
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from histoline.datasets.samples import Sample
from histoline.imaging.synthetic import Lesion, draw_field
from histoline.model.export.info import Size
from histoline.model.export.saving import export
from histoline.model.export.warmup import sample_inputs
from histoline.model.flags.defects import DefectLimits
from histoline.model.flags.profile import Familiarity, TrainingProfile
from histoline.model.forward import Forward
from histoline.serving.session import ModelSession
from histoline.settings.config import config_for_run
from histoline.settings.layers import Layer, parse_override
from histoline.settings.members import MemberSettings
from histoline.trainer.cache import Cache
from histoline.trainer.data import SplitData, TrainingData
from histoline.trainer.features import LabelledFeatures, Standard
from histoline.trainer.heads.search import Problem
from histoline.trainer.plan import plan_ensemble
from histoline.trainer.training import train_model
from made_runs import model_info
from support import encode

SIZE = Size(height=64, width=96)
TINY = ["model.members=small_cnn", "model.weights=random", "model.min_side=32"]

# All of these were in TensorFlow 2.1, and in every TF Serving since.
STOCK_OPS = set(
    """
    Abs AddN AddV2 All Any ArgMax Assert Atan2 AvgPool AvgPoolGrad BatchMatMulV2 BiasAdd
    BroadcastGradientArgs BroadcastTo Cast ConcatOffset ConcatV2 Const Conv2D Conv2DBackpropInput
    Cos DecodeJpeg DecodePng DecodeRaw DepthwiseConv2dNative DepthwiseConv2dNativeBackpropInput
    DivNoNan DynamicStitch EnsureShape Equal Exp ExpandDims ExtractJpegShape Fill FloorDiv FloorMod
    GatherV2 Greater GreaterEqual Identity If InvertPermutation Less LessEqual Log LogSoftmax
    LogicalAnd LogicalNot LogicalOr MatMul Max MaxPool MaxPoolGrad Maximum Mean MergeV2Checkpoints
    Min Minimum MirrorPad Mul Neg NoOp OneHot OnesLike Pack Pad ParseExampleV2 PartitionedCall
    Placeholder Pow Prod Range RealDiv Relu Relu6 ReluGrad Reshape ResizeBilinear RestoreV2
    ReverseV2 SaveV2 ScaleAndTranslate Select SelectV2 SelfAdjointEigV2 Shape ShapeN ShardedFilename
    Sigmoid Sin Size Slice Softmax SplitV Sqrt SquaredDifference Squeeze StatefulPartitionedCall
    StatelessIf StatelessWhile StaticRegexFullMatch StopGradient StridedSlice StridedSliceGrad
    StringJoin StringLength StringStrip Sub Substr Sum Tanh TanhGrad TensorListConcatV2
    TensorListFromTensor TensorListGetItem TensorListReserve TensorListSetItem TensorListStack Tile
    TopKV2 Transpose Unpack UnsortedSegmentSum Where While ZerosLike
    """.split()  # noqa: SIM905
)
# So were a transformer's, but for the last, which TensorFlow adds wherever it saves a variable.
STOCK_OPS |= {"AssignVariableOp", "Erf", "ReadVariableOp", "Rsqrt", "RsqrtGrad", "SigmoidGrad"}
STOCK_OPS |= {"Square", "VarHandleOp", "DisableCopyOnRead"}
STOCK_OPS |= {"DeviceIndex"}  # Since 2.3.


def nodes_of(graph):
    return [*graph.node, *(node for each in graph.library.function for node in each.node_def)]


def unusual_ops(saved_model):
    (meta,) = SavedModel.FromString((saved_model / "saved_model.pb").read_bytes()).meta_graphs
    nodes, functions = nodes_of(meta.graph_def), meta.graph_def.library.function
    compiled = {"XLA" for each in [*functions, *nodes] if each.attr["_XlaMustCompile"].b}
    return {node.op for node in nodes} - STOCK_OPS | compiled


def ensemble_of(members, size=SIZE, **settings):
    return plan_ensemble(MemberSettings(members=members, min_side=32, **settings), 0, size)


def feature_sample(seed, counts, width=20, distance=1.5):
    labels = np.repeat(range(len(counts)), counts)
    features = np.random.default_rng(seed).normal(size=(len(labels), width))
    features[np.arange(len(labels)), labels] += distance
    features = (7 + features * np.geomspace(1, 50, width)).astype(np.float32)
    names = list(map(str, range(len(labels))))
    return LabelledFeatures(lambda: iter(np.array_split(features, 3)), labels, names, names)


def problem_of(train, validation, class_count):
    return Problem(train, validation, class_count, Standard.of(train, [train.array().shape[1]]))


def field_with(lesion, seed):
    size = SIZE.width, SIZE.height
    return draw_field(size, 100, np.ones(2), lesion, np.random.default_rng(seed))


@functools.cache
def samples(first, count):
    """Fields of which every other one has a lesion, and class 1."""
    made = []
    for number in range(first, first + count):
        x, y = np.random.default_rng(number).uniform((20, 20), (76, 44))
        data = encode(field_with(Lesion(x, y, 20) if number % 2 else None, number))
        digest = hashlib.sha256(data).hexdigest()[:32]
        made.append(Sample(f"{number}.png", digest, number % 2, lambda data=data: data))
    return made


def train(folder, *settings):
    """A small network with random weights, unless the settings say otherwise."""
    layers = [Layer.typed(*map(parse_override, each)) for each in (TINY, settings)]
    recipe, cache = config_for_run(layers), Cache(folder)
    ensemble = plan_ensemble(recipe.model, recipe.training.seed, SIZE)
    store, own, held = cache.features(ensemble), samples(0, 48), samples(100, 16)
    splits = (
        SplitData(
            lambda: own, store.features(cache.images.with_copies(own, recipe.copies_for_head))
        ),
        SplitData(lambda: held, store.features(held)),
    )
    return train_model(recipe, ensemble, TrainingData(2, *splits, cache), folder / "logs")


def export_plainly(ensemble, head, folder, classes=("normal", "lesion"), cascade=None):
    """With limits that are not fitted to anything."""
    ones, count = np.ones(ensemble.width, "f"), len(classes)
    sides = np.zeros(2, "f"), np.full(2, 1e4, "f")
    typical = np.ones((2, count), "f")
    profile = TrainingProfile(Familiarity(ones, ones), DefectLimits(0, 1, 9, 9), *sides, *typical)
    facts = {"input_size": SIZE, "image_size": SIZE, "synthetic": True, "stages": []}
    facts["members"] = [member.name for member in ensemble.members]
    info = model_info(folder.name, list(classes)).model_copy(update=facts)
    export(Forward(ensemble, head), profile, cascade, info, [], folder)
    return ModelSession(folder)


def exported(trained, folder):
    return export_plainly(trained.ensemble, trained.head, folder)


def inputs_by_signature(image):
    """The documented signatures, and a request for each."""
    explained = "image_bytes", "class_index"
    names = {"serving_default": ["image_bytes"], "fast": ["image_bytes"], "gradcam": explained}
    names |= {"guided_gradcam": explained, "examples": ["examples"], "model_info": ["anything"]}
    names |= {"pixels": ["pixels"]}
    return {signature: sample_inputs(image, own) for signature, own in names.items()}
