"""A step of training as one CUDA graph. Small networks otherwise wait on their launches."""

import warnings
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from cdeeponet.interfaces.batch import Batch

_WARM_UP = 3


class CudaGraph:
    """Calls `step` plainly a few times, then records it and from then on replays the record.

    A step that waits for the GPU is never recorded, since what it reads back could steer it.
    """

    def __init__(self, step: Callable[[Batch], Tensor]) -> None:
        self.step, self.calls, self.waits = step, 0, False
        self.stream, self.graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()

    def __call__(self, batch: Batch) -> Tensor:
        if self.waits:
            return self.step(batch)
        self.calls += 1
        if self.calls == 1:
            own = batch.map_values(Tensor.clone)
            points = replace(own.points, distinct=own.points.distinct.clone())
            self.batch = replace(own, inputs=own.inputs.clone(), points=points)
        for fixed, new in zip(self.batch.tensors, batch.tensors, strict=True):
            fixed.copy_(new)
        if self.calls <= _WARM_UP:
            return self._warm_up()
        if self.calls == _WARM_UP + 1:
            with torch.cuda.graph(self.graph, stream=self.stream):
                self.result = self.step(self.batch)
        self.graph.replay()
        return self.result

    def _warm_up(self) -> Tensor:
        mode = torch.cuda.get_sync_debug_mode()
        torch.cuda.synchronize()
        with torch.cuda.stream(self.stream), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            try:
                result = self.step(self.batch)
            finally:
                torch.cuda.set_sync_debug_mode(mode)
        torch.cuda.synchronize()
        waited = any("called a synchronizing" in str(warning.message) for warning in caught)
        self.waits = waited and self.calls == _WARM_UP
        return result
