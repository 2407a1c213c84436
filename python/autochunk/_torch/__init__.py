"""PyTorch's private API. Nothing outside this folder touches it.

It is written against PyTorch 2.11 to 2.16. A private name is imported where it is used, so that
one that has moved fails only its user.
"""
