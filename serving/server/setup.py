"""What to serve, and where."""

from dataclasses import dataclass, field
from pathlib import Path

from google.protobuf import text_format
from tensorflow_serving.config.model_server_config_pb2 import ModelConfig, ModelServerConfig

from histoline.common.errors import InputError
from histoline.serving.places import Place
from histoline.serving.versions import list_versions


@dataclass(frozen=True)
class Setup:
    base: Path
    name: str
    host: str = "127.0.0.1"
    port: int = 0  # 0 takes a free one.
    rest_port: int | None = None  # None is no REST.
    # Its version policy and labels, as TF Serving has them.
    versions: ModelConfig = field(default_factory=ModelConfig)

    def model_config(self) -> str:
        own = ModelConfig(
            name=self.name, base_path=str(self.base.resolve()), model_platform="tensorflow"
        )
        own.model_version_policy.CopyFrom(self.versions.model_version_policy)
        own.version_labels.update(self.versions.version_labels)
        return text_format.MessageToString(ModelServerConfig(model_config_list={"config": [own]}))


def candidates(base: Place, config: ModelConfig) -> list[Place]:
    """The versions that the policy allows, newest first."""
    policy = config.model_version_policy
    return [
        path
        for path in reversed(list_versions(base))
        if not policy.HasField("specific") or int(path.name) in policy.specific.versions
    ]


def most_loaded(config: ModelConfig) -> int | None:
    policy = config.model_version_policy
    is_latest = policy.WhichOneof("policy_choice") in (None, "latest")
    return max(1, policy.latest.num_versions) if is_latest else None


def read_model_config(file: Path, name: str) -> ModelConfig:
    try:
        parsed = text_format.Parse(file.read_text(encoding="utf-8-sig"), ModelServerConfig())
    except (OSError, UnicodeDecodeError, text_format.ParseError) as error:
        raise InputError(f"{file} is not a TF Serving model config: {error}") from error
    for config in parsed.model_config_list.config:
        if config.name == name:
            return config
    raise InputError(f"{file} has no config for the model {name!r}")
