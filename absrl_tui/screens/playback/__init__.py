"""Playback of recorded and live runs."""
