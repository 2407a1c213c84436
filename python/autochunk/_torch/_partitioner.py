"""The tags that tell PyTorch's partitioner to save a value for backward, or to recompute it."""

from collections.abc import Collection

from torch import fx
from torch.utils.checkpoint import CheckpointPolicy

_RECOMPUTED = (CheckpointPolicy.MUST_RECOMPUTE, CheckpointPolicy.PREFER_RECOMPUTE)


def _is_checkpointed(node: fx.Node) -> bool:
    return node.meta.get("recompute") in _RECOMPUTED


def _ends_checkpoint(node: fx.Node) -> bool:
    """The partitioner saves what a later checkpoint reads, and what has a backward hook."""
    readers = [user for user in node.users if _is_checkpointed(user)]
    own = node.meta.get("ac_graph_id")
    if own is not None and any(user.meta.get("ac_graph_id", own) > own for user in readers):
        return True
    return not readers and bool(node.meta.get("has_backward_hook"))


def tags_of(node: fx.Node) -> list[str]:
    if _is_checkpointed(node):
        return ["saved" if _ends_checkpoint(node) else "recomputed"]
    return ["saved"] if node.meta.get("recompute") == CheckpointPolicy.MUST_SAVE else []


def set_tags(node: fx.Node, tags: Collection[str]) -> None:
    """The tags say where each checkpoint ends, so all of them can count as one."""
    if "saved" in tags:
        node.meta["recompute"] = CheckpointPolicy.MUST_SAVE
    elif "recomputed" in tags:
        node.meta |= {"recompute": CheckpointPolicy.MUST_RECOMPUTE, "ac_graph_id": 0}


def save_unless_tagged(node: fx.Node) -> None:
    node.meta.setdefault("recompute", CheckpointPolicy.MUST_SAVE)
