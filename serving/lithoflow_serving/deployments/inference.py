"""The deployment that runs models, with its threads, memory limit and batching.

Its replicas never query the registry: each request carries a reference to the model's artifact.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import lru_cache
from typing import Any, NamedTuple

import ray
from ray import serve

from lithoflow.errors import LithoflowError, prefix_errors
from lithoflow.fields import build_predictor, list_field_specs
from lithoflow.memory import memory_limit_bytes
from lithoflow.ml.predictor import Prediction, Predictor, max_listed_values
from lithoflow.threads import limit_threads
from lithoflow_serving.deployments.responses import ResponseBuilder
from lithoflow_serving.messages import (
    EncodedResponse,
    InferenceRequest,
    ModelRef,
    SettingsDescription,
)

_MAX_LOADED_MODELS = 16
_MAX_LISTED_VALUES = 2**22
_MAX_BATCH_SIZE = 32

type _BuildResponse = Callable[[ResponseBuilder], EncodedResponse]


class _BatchItem(NamedTuple):
    """A predictor, and one result of its ``preprocess``."""

    predictor: Predictor
    preprocessed_input: Any


class InferenceDeployment:
    """Processes each request in its own thread, so that a slow request does not block others.

    Args:
        max_concurrent_requests: The number of request threads.
        max_memory_bytes: The memory that one step of a request may allocate.
        core_count: The CPU cores that the ongoing requests divide among themselves.
    """

    def __init__(
        self, max_concurrent_requests: int, max_memory_bytes: int, core_count: int
    ) -> None:
        self._executor = ThreadPoolExecutor(max_concurrent_requests)
        self._max_memory_bytes = max_memory_bytes
        self._core_count = core_count
        self._ongoing_count = 0

    async def predict(self, model: ModelRef, request: InferenceRequest) -> EncodedResponse:
        """Return the prediction for a request, or an error response."""
        loop = asyncio.get_running_loop()

        def predict_in_batch(predictor: Predictor, preprocessed_input: Any) -> Prediction:
            # This runs in the request's thread, and Serve batches on the event loop.
            coroutine: Any = self._predict_batch(_BatchItem(predictor, preprocessed_input))
            return asyncio.run_coroutine_threadsafe(coroutine, loop).result()

        return await self._run_in_thread(
            model, lambda builder: builder.build_prediction(request, predict_in_batch)
        )

    async def generate_sample_input(self, model: ModelRef) -> EncodedResponse:
        """Return a synthetic input file for a model."""
        return await self._run_in_thread(model, ResponseBuilder.build_sample_input)

    async def describe_settings(self) -> list[SettingsDescription]:
        """Describe the request settings of every field, for the OpenAPI document."""
        # The imports would block the event loop.
        return await asyncio.to_thread(_describe_field_settings)

    async def check_ready(self) -> None:
        """Do nothing. That the call returns shows that a replica is ready."""

    @serve.batch(max_batch_size=_MAX_BATCH_SIZE, batch_wait_timeout_s=0)
    async def _predict_batch(self, items: list[_BatchItem]) -> list[Prediction]:
        """Predict for the items that queued during the previous batch, without waiting for more."""
        return await asyncio.to_thread(_predict_by_model, items)

    async def _run_in_thread(
        self, model: ModelRef, build_response: _BuildResponse
    ) -> EncodedResponse:
        self._ongoing_count += 1
        try:
            context = copy_context()  # The limits of one request must not outlive it.
            future = self._executor.submit(
                context.run, self._run_with_limits, model, build_response
            )
            return await asyncio.wrap_future(future)
        finally:
            self._ongoing_count -= 1

    def _run_with_limits(self, model: ModelRef, build_response: _BuildResponse) -> EncodedResponse:
        """Load the model and build a response, within the limits on memory, size and threads."""
        memory_limit_bytes.set(self._max_memory_bytes)
        max_listed_values.set(_MAX_LISTED_VALUES)
        try:
            # Loading may import torch, and limit_threads affects only the loaded libraries.
            builder = _load_response_builder(model)
            thread_count = max(self._core_count // max(self._ongoing_count, 1), 1)
            with limit_threads(thread_count, include_blas=False):
                return build_response(builder)
        except LithoflowError as error:
            return EncodedResponse.from_error(error)


@lru_cache(_MAX_LOADED_MODELS)
def _load_response_builder(model: ModelRef) -> ResponseBuilder:
    with prefix_errors(model.uri):
        return ResponseBuilder(model, build_predictor(ray.get(model.artifact_ref)))


def _predict_by_model(items: Sequence[_BatchItem]) -> list[Prediction]:
    """Call each predictor once with all its inputs, and return the results in the items' order."""
    # A predictor that holds arrays is not hashable.
    indices_by_predictor_id = defaultdict[int, list[int]](list)
    for index, item in enumerate(items):
        indices_by_predictor_id[id(item.predictor)].append(index)

    predictions: dict[int, Prediction] = {}
    for indices in indices_by_predictor_id.values():
        predictor = items[indices[0]].predictor
        inputs = [items[index].preprocessed_input for index in indices]
        predictions.update(zip(indices, predictor.predict_batch(inputs), strict=True))
    return [predictions[index] for index in range(len(items))]


def _describe_field_settings() -> list[SettingsDescription]:
    return [
        SettingsDescription.from_class(spec.name, spec.load_request_schema())
        for spec in list_field_specs()
    ]
