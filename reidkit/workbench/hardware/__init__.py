"""Devices, their precision, and what a step costs on them."""
