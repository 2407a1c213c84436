"""What the core derives a device's speeds from."""

import torch
from torch import Tensor, fx


def properties(graph: fx.Graph) -> dict[str, float]:
    """For the CPU, and for the first of the graph's devices that is NVIDIA's."""
    found: dict[str, float] = {"threads": torch.get_num_threads()}
    values = (node.meta.get("val") for node in graph.nodes)
    device = next((x.device for x in values if isinstance(x, Tensor) and x.is_cuda), None)
    if device is None or torch.version.hip or not torch.cuda.is_available():
        return found
    own = torch.cuda.get_device_properties(device)
    # The rates are in kHz, and memory moves data twice in a clock.
    gpu = {
        "capability": own.major + own.minor / 10,
        "processors": own.multi_processor_count,
        "clock": 1e3 * own.clock_rate,
        "peak_bandwidth": 2e3 * own.memory_clock_rate * own.memory_bus_width / 8,
        "tf32": int(torch.backends.cuda.matmul.fp32_precision == "tf32"),
    }
    # A driver gives 0 for what it does not know.
    return found | {name: value for name, value in gpu.items() if value}
