"""What a remote Beam runner must be told of its workers."""

import re

import pytest
from apache_beam.options.pipeline_options import PipelineOptions, PortableOptions
from apache_beam.transforms.environments import Environment

from histoline.common.errors import InputError
from histoline.settings.deployment import BeamSettings


@pytest.mark.parametrize("runner", ["Flink", "Spark", "Portable"])
def test_an_image_that_the_runner_would_ignore_is_refused_with_advice_that_beam_follows(runner):
    with pytest.raises(InputError, match="remote workers need Histoline") as refusal:
        BeamSettings(args=f"--runner={runner}Runner --sdk_container_image=IMAGE").check_workers()
    advised = re.findall(r"--\w+=\w+", str(refusal.value))[:2]
    BeamSettings(args=[f"--runner={runner}Runner", *advised]).check_workers()
    options = PipelineOptions(advised).view_as(PortableOptions)
    assert Environment.from_options(options).container_image == "IMAGE"
