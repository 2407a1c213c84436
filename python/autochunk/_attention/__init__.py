"""The ops that run attention without storing its mask. See chunker/masks/."""
