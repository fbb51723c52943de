"""Readers and writers. Every convention is converted at this door."""
