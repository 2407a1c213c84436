"""Deferred tensors: large values that are recorded in eager mode rather than computed.

Autograd is never told. It builds the graph that it always does, over tensors that have no data yet,
and any of them gets its data when something asks. So all that PyTorch can do stays right, at worst
in eager mode's memory. The saving comes from two things on top of that:

- The small results of a record are computed together, by a graph that the pass has chunked.
- In backward, their gradients skip autograd's own nodes, and go through that graph instead.
"""
