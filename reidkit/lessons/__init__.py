"""The pictures and sliders of the section notebooks. Every function returns a figure made without pyplot."""
