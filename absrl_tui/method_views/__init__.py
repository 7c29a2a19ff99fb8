"""Each method's overlays, captions, panels and editors."""
