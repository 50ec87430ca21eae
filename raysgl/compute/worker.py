"""The Ray actor that runs tasks."""

import os
import socket
from collections.abc import Callable
from typing import Any

import ray

from raysgl.compute.devices import CPU, CUDA, usable_device
from raysgl.compute.work import WorkerReport, attempt


@ray.remote(max_restarts=-1)
class Worker:
    def __init__(self, has_gpu: bool) -> None:
        from threadpoolctl import threadpool_limits

        from raysgl.detectors.autoencoder import SGLAutoencoder

        self.device = CUDA if has_gpu and usable_device().name == CUDA else CPU
        self.problem = usable_device().problem if has_gpu else ""
        threadpool_limits(1)
        os.environ["OPENCV_FOR_THREADS_NUM"] = "1"  # for the task that first imports OpenCV
        SGLAutoencoder(epochs=1, random_state=0).fit([[0], [1], [2]])  # the slow imports, and the compiled kernel

    def ready(self) -> WorkerReport:
        gpus = [str(gpu) for gpu in ray.get_gpu_ids()]
        return WorkerReport(socket.gethostname(), os.getpid(), gpus, self.device, problem=self.problem)

    def run(self, function: Callable[..., Any], takes_device: bool, *args: Any) -> Any:
        keywords = {"device": self.device} if takes_device else {}
        return attempt(function, *args, **keywords)
