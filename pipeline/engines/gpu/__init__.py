"""The GPU engine: the local engine's partitions, with every search for nearest centroids done on the device."""

from pipeline.engines.base import Engine
from pipeline.engines.local import LocalEngine
from pipeline.errors import EnvironmentFailure


def gpu_engine(local: LocalEngine) -> Engine:
    try:
        from pipeline.engines.gpu.device import find_device
        from pipeline.engines.gpu.engine import GpuEngine
    except ImportError as error:
        raise EnvironmentFailure(
            f"engine.name is gpu, which needs PyTorch and Triton ({error}). "
            "In a checkout, run pip install '.[gpu]'. Or set engine.name to local."
        ) from error
    find_device()
    return GpuEngine(local)
