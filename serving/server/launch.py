"""Chooses between TF Serving and the local server."""

import shutil
from contextlib import AbstractContextManager

from histoline.serving.endpoint import Endpoint, listen
from histoline.serving.server.setup import Setup
from histoline.serving.server.tf_serving import BINARY, tf_serving


def start_server(setup: Setup) -> AbstractContextManager[Endpoint]:
    if shutil.which(BINARY):
        return tf_serving(setup)
    for port in filter(None, [setup.port, setup.rest_port]):
        listen(setup.host, port).close()  # Says why a port cannot be had, before TensorFlow loads.
    from histoline.serving.server.local import local_server

    return local_server(setup)
